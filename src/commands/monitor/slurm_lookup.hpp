#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/time.hpp"
#include "record/model/slurm.hpp"

// What takes too long for the monitor's own thread.

namespace gputare::monitor {

/// The jobs that have a slurmstepd on this node.
std::set<std::string> jobs_with_a_step(const Path& procfs);

struct JobQuestion {
  std::string id;
  unsigned owner = 0;
  bool lacks_names = false;
  /// Only the prolog's file speaks for it, and its epilog may have been missed.
  bool may_be_over = false;
};

struct JobAnswer {
  enum class Life { unknown, runs, over };

  JobQuestion question;
  std::optional<JobDetails> details;
  Life life = Life::unknown;
};

/// Slurm's controller is asked only for what the node cannot tell, and never with a `limit` of 0. The
/// questions that are left when the limit has passed get no answer.
std::vector<JobAnswer> look_up_jobs(const std::vector<JobQuestion>& questions, const Path& procfs,
                                    Seconds limit);

}  // namespace gputare::monitor
