#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/child_process.hpp"
#include "record/model/process.hpp"

// Every question that gputare asks Slurm's controller, by squeue or by scontrol.

namespace gputare {

/// Which cluster to ask. A process or a lock on this node belongs to a job of the local cluster, while a job
/// that the user names may be in the cluster that SLURM_CLUSTERS names.
enum class SlurmCluster { local, users_choice };

/// The variables of this process that would steer a Slurm command, except those that say where Slurm is.
std::vector<std::string> steering_variables();

/// Runs one of Slurm's programs from PATH without the steering variables, since a default such as
/// SQUEUE_USERS could hide a job.
SystemResult<ProgramResult> run_slurm_program(std::vector<std::string> words, Seconds limit,
                                              SlurmCluster cluster);

/// Lists one job in any state, with no heading. The id of an array or of a heterogeneous job lists all parts.
SystemResult<ProgramResult> run_squeue(const std::string& job_id, std::string_view format, Seconds limit,
                                       SlurmCluster cluster);

/// Asks `squeue` about the jobs whose environment cannot be read. It asks once for each job, and for at most
/// `limit` in all.
class JobDirectory {
 public:
  explicit JobDirectory(Seconds limit) : time_left_(limit) {}

  void complete(ProcessFacts& process);

  /// squeue was needed, and did not answer in time.
  [[nodiscard]] bool timed_out() const { return timed_out_; }

 private:
  std::optional<JobDetails> ask(const SlurmStep& step);

  Seconds time_left_;
  bool timed_out_ = false;
  std::map<std::string, std::optional<JobDetails>> answers_;
};

/// Whether Slurm says that this job of `owner` no longer runs. If Slurm does not say, the job counts as
/// running. The controller is asked under a short deadline, and less often the longer this process has known
/// of the job.
bool job_is_over(const std::string& job_id, unsigned owner);

/// Returns what `scontrol show config` prints, which is empty if the controller does not answer in time.
std::string controllers_config();

}  // namespace gputare
