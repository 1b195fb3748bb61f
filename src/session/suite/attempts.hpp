#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/model/summary.hpp"

namespace gputare {

/// One run of a suite. The first has all the cases, and each later one those that were not clean.
struct Attempt {
  /// The run as it was judged by itself.
  Summary summary;
  RunStarted header;
  std::optional<Time> command_start;

  /// Takes the run's events, for the header and CMD's start.
  void observe(const Event& event);
};

/// Makes one summary in which each case has the figure, the verdict and the findings of its last attempt. Its
/// verdict is the gravest of the cases', and its times count from the start of the first attempt's command.
/// If the policy names a part, that belongs to one attempt, so the last is returned as it is. `lost` says why
/// an attempt is missing, if one is.
Summary merge_attempts(const std::vector<Attempt>& attempts, const Policy& policy,
                       const std::optional<Error>& lost = {});

/// The cases that another attempt could mend. A case that failed with no disturbance would only fail again.
std::vector<const Phase*> spoiled_cases(const Summary& summary);

}  // namespace gputare
