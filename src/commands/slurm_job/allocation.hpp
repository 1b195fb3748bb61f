#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/selection/selection.hpp"
#include "session/config/options.hpp"

// The nodes of a Slurm job, and the GPUs that the job has on each.

namespace gputare {

/// Expands Slurm's short form for many nodes, such as "gpu[01-03,07],login". Returns nothing if the list is
/// malformed, or names more nodes than a cluster can have.
std::optional<std::vector<std::string>> expand_hostlist(std::string_view list);

/// Nodes that one step can cover: those of one component on which the job has the same GPUs.
struct NodeGroup {
  std::vector<std::string> nodes;
  /// The GPUs of each node, as --gres takes them. It is empty where Slurm does not hand out GPUs.
  std::string gres;
  /// The component's number, in a heterogeneous job.
  std::optional<int> component;
  /// The component's other nodes.
  std::vector<std::string> others;
};

/// A running job.
struct Allocation {
  std::string job_id;
  std::vector<NodeGroup> groups;
  /// Every node of the job's first component, including those where the job has no GPU.
  std::string hostlist;
  std::size_t node_count = 0;

  /// Returns the part of the job that is on these nodes.
  [[nodiscard]] Allocation narrowed(const std::vector<std::string>& wanted) const;
};

/// Finds the job that --slurm or --slurm-job means, by asking the controller.
/// A command that only shows the GPUs does not need the job to have been given any.
Result<Allocation> find_allocation(const Options& options, bool needs_its_own_gpus = true);

/// Parses the output of `squeue -o '%A|%i|%T|%N'` and of `scontrol -d show job`.
Result<Allocation> parse_allocation(const std::string& id, std::string_view queue, std::string_view details);

/// The variables that make a command's own srun start its tasks in this job, from outside the job.
std::vector<VariableChange> variables_to_enter(const Allocation& job);

}  // namespace gputare
