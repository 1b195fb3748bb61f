#pragma once

#include <optional>
#include <vector>

#include "sim/model/node.hpp"

namespace gputare::sim {

struct VisibleGpu {
  unsigned gpu;
  /// Set if the variable named a MIG instance.
  std::optional<unsigned> mig_instance;
  bool operator==(const VisibleGpu&) const = default;
};

/// The GPUs that CUDA or HIP would show this process, by ordinal.
std::vector<VisibleGpu> visible_gpus(const Node& node);

}  // namespace gputare::sim
