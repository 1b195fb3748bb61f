#pragma once

#include <functional>
#include <string>

#include "base/result.hpp"
#include "base/time.hpp"
#include "commands/health/options.hpp"

namespace gputare::health {

/// What a command prints, and its exit status.
struct HealthReport {
  int exit_code = 0;
  std::string text;
};

/// When the answer is due. The work and its caller each have a copy, and `answer_by` keeps the two equal.
struct Deadline {
  Time time;
  /// Postpones the original deadline by the time that the driver's start has taken, unless the user has given
  /// the timeout.
  std::function<void(Seconds)> allow_for_start;
};

using Offer = std::function<void(const HealthReport&)>;

/// Does `work` in a child process, and returns by the timeout with the last report that the work has offered.
/// So before each step that may hang or crash, the work offers what is to be printed if it does.
Result<HealthReport> answer_by(Time start, const CheckOptions& options,
                               const std::function<void(const Deadline&, const Offer&)>& work);

}  // namespace gputare::health
