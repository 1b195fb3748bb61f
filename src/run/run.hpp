#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/options.hpp"
#include "model/summary.hpp"

namespace gputare {

struct RunResult {
  Summary summary;
  /// The signal to end by, once the summary is out: the one that ended CMD, or that came before or after it.
  std::optional<int> signal;
};

/// One supervised run: gate, lock, CMD, restore, judge.
RunResult supervise(const Options& options, const std::vector<std::string>& command);

/// The summary of a run that could not begin.
Summary summary_of_failure(const Error& error);

}  // namespace gputare
