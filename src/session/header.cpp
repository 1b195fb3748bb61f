#include "session/header.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "base/secrets.hpp"
#include "base/version.hpp"
#include "node/process/host.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "session/git_tree.hpp"

namespace gputare {

std::string new_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

RunStarted make_header(std::vector<std::string> command, Policy policy) {
  std::error_code deleted;
  const Path directory = std::filesystem::current_path(deleted);
  auto callers = own_lineage();
  std::erase(callers, identify(::getpid()));
  return {.gputare_version = std::string{version},
          .run_id = new_run_id(),
          .command = masked(std::move(command)),
          .directory = directory,
          .git_commit = checked_out_commit(directory),
          .unix_time = unix_now(),
          .supervisor = identify(::getpid()),
          .callers = std::move(callers),
          .supervisor_node = node_name(),
          .supervisor_step = own_slurm_step(),
          .caller_job_id = environment_variable("SLURM_JOB_ID"),
          .policy = std::move(policy)};
}

}  // namespace gputare
