#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "node/selection/selection.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// Nodes that one step can cover: those of one component on which the job has the same GPUs.
struct NodeGroup {
  std::vector<std::string> nodes;
  /// As --gres takes it. Empty where Slurm does not hand out GPUs.
  std::string gres;
  /// Of a heterogeneous job.
  std::optional<int> component;
  /// The component's other nodes.
  std::vector<std::string> others;
};

/// A running job.
struct Allocation {
  std::string job_id;
  std::vector<NodeGroup> groups;
  /// Every node of its first component, also those where it has no GPU.
  std::string hostlist;
  std::size_t node_count = 0;

  /// Just these nodes.
  [[nodiscard]] Allocation narrowed(const std::vector<std::string>& wanted) const;
};

/// The job that --slurm or --slurm-job means. It asks the controller twice.
Result<Allocation> find_allocation(const Options& options);

/// From the output of `squeue -o '%A|%i|%T|%N'` and `scontrol -d show job`.
Result<Allocation> parse_allocation(const std::string& id, std::string_view queue, std::string_view details);

/// What makes a command's own srun land in the job, from outside it.
std::vector<VariableChange> variables_to_enter(const Allocation& job);

/// The variables that we have which would steer a Slurm command, but for those that say where Slurm is.
std::vector<std::string> steering_variables();

}  // namespace gputare
