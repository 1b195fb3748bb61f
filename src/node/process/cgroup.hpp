#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// What a process's cgroups say of it. It can be in a pod and in a job at once.
struct Membership {
  std::optional<SlurmStep> slurm;
  /// The job's owner, which only cgroup v1 gives.
  std::optional<unsigned> job_uid;
  std::optional<Container> container;
};

/// Parses the text of /proc/PID/cgroup, for cgroup v1 or v2.
Membership parse_membership(std::string_view text);
Membership read_membership(const Path& procfs, int pid);

}  // namespace gputare
