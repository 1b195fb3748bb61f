#pragma once

#include <functional>
#include <span>

#include "config/layers.hpp"
#include "model/summary.hpp"

namespace gputare {

/// Whether the files that --metric and --window name are read now, or the record's figures stand.
enum class ResultFiles { leave, read };

/// Gets each of the record's events once.
using OnEvent = std::function<void(const Event&)>;

/// Judges a stored record. Its policy holds, wherever it is read, but for what the user gives now.
Result<Summary> judge_record(const Path& record, const Flags& flags, ResultFiles files = ResultFiles::leave,
                             const OnEvent& on_event = nullptr);

/// The same, with `amend` to change the policy.
Result<Summary> judge_record(const Path& record, const std::function<void(Policy&)>& amend,
                             const OnEvent& on_event = nullptr);

/// What `judge_record` judges of a run that was made with `recorded`.
PartWanted part_to_judge(const PartWanted& recorded, const Flags& flags);

/// Refuses a --higher-is-better that fits no metric of any of these stored runs. A config file's may be meant
/// for other runs.
Result<> check_higher_is_better(const Flags& flags, std::span<const Summary* const> runs);

}  // namespace gputare
