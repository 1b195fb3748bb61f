#pragma once

#include <functional>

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

}  // namespace gputare
