#pragma once

#include <functional>
#include <span>

#include "record/model/event.hpp"
#include "record/model/summary.hpp"
#include "session/config/layers.hpp"

namespace gputare {

/// Whether the files that --metric and --window name are read now, or the record's metrics stand.
enum class ResultFiles { leave, read };

/// Where a stored run's events come from.
struct RunInput {
  Path name;
  /// If this is not set, the record at `name` is read.
  EventSource read;
  /// Whether `read` may be called more than once.
  bool can_be_read_again = false;
};

/// Judges a stored record by the policy that it holds, on any host. Only what the user gives now changes that
/// policy.
Result<Summary> judge_record(const Path& record, const Flags& flags, ResultFiles files = ResultFiles::leave,
                             const OnEvent& on_event = nullptr);

Result<Summary> judge_input(const RunInput& input, const Flags& flags, ResultFiles files,
                            const OnEvent& on_event);

/// Judges a stored record, with `amend` to change its policy.
Result<Summary> judge_record(const Path& record, const std::function<void(Policy&)>& amend,
                             const OnEvent& on_event = nullptr);

/// What `judge_record` judges of a run that was made with `recorded`.
PartWanted part_to_judge(const PartWanted& recorded, const Flags& flags);

/// Refuses a direction that fits no metric of any of these stored runs, and a --metric whose file is newer
/// than all of them. Only flags are checked, since a config file may be meant for other runs.
Result<> check_metric_flags(const Flags& flags, std::span<const Summary* const> runs);

}  // namespace gputare
