#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "commands/slurm_hooks/job.hpp"
#include "commands/slurm_hooks/outcome.hpp"

namespace gputare::hooks {

/// How a hook ends.
struct Conclusion {
  /// Nothing where bad usage, or the lack of a job, leaves them unknown.
  std::optional<Hook> hook;
  std::optional<std::string> job_id;
  Outcome outcome;
  Seconds duration{0};
  /// Those of the outcome's conditions for which it fails.
  std::set<HookCondition> drains_for;

  [[nodiscard]] int exit_code() const;
};

struct LogLine {
  std::string text;
  bool is_warning = false;
};

/// Printable. Each names the hook and the job, since the lines of several jobs meet in one log.
std::vector<LogLine> conclusion_lines(const Conclusion& conclusion);
std::string conclusion_json(const Conclusion& conclusion);

}  // namespace gputare::hooks
