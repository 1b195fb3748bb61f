#pragma once

#include <string>

namespace gputare {

/// Whether Slurm says that this job of `owner`'s no longer runs. Unknown means that it does. The controller
/// is asked under a short deadline, and less often the longer this process has known of the job.
bool job_is_over(const std::string& job_id, unsigned owner);

/// What `scontrol show config` prints. It is empty if the controller does not answer in time.
std::string controllers_config();

}  // namespace gputare
