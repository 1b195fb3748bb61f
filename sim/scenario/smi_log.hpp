// Reads what `nvidia-smi --query-gpu=... --format=csv` wrote, for a replay.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "sim/model/logged.hpp"

namespace gputare::sim {

struct TimedRow {
  double seconds = 0;
  /// The log's indexes are renumbered from 0.
  unsigned gpu = 0;
  LoggedRow row;
};

/// The rows in the order of time, from `from` seconds after the first, which then becomes time 0.
/// `columns` stand in for a header that the file lacks.
Result<std::vector<TimedRow>> read_smi_log(const std::string& file, const std::optional<std::string>& columns,
                                           double from);

}  // namespace gputare::sim
