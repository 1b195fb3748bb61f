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
  /// Without it, the record of that name is read.
  EventSource read;
  /// `read` may be called more than once.
  bool can_be_read_again = false;
};

/// Judges a stored record. Its policy holds, wherever it is read, but for what the user gives now.
Result<Summary> judge_record(const Path& record, const Flags& flags, ResultFiles files = ResultFiles::leave,
                             const OnEvent& on_event = nullptr);

Result<Summary> judge_input(const RunInput& input, const Flags& flags, ResultFiles files,
                            const OnEvent& on_event);

/// The same, with `amend` to change the policy.
Result<Summary> judge_record(const Path& record, const std::function<void(Policy&)>& amend,
                             const OnEvent& on_event = nullptr);

/// What `judge_record` judges of a run that was made with `recorded`.
PartWanted part_to_judge(const PartWanted& recorded, const Flags& flags);

/// Refuses a direction that fits no metric of any of these stored runs, and a --metric whose file is newer
/// than all of them. A config file's may be meant for other runs.
Result<> check_metric_flags(const Flags& flags, std::span<const Summary* const> runs);

}  // namespace gputare
