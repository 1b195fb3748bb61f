#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/gpu.hpp"

namespace gputare::amd {

/// A GPU, or a partition of one, as the compute driver shows it.
struct KfdNode {
  int number = 0;
  Path folder;
  /// The id that names this node in KFD's per-process files.
  Reading<std::uint64_t> gpu_id;
  /// On MI3xx the address's function is the partition's number.
  PciAddress location;
  std::optional<std::uint64_t> render_minor;
  /// Older kernels leave the PCI domain out, and then `location` has 0 for it.
  bool knows_domain = true;
  std::optional<unsigned> device_id;
  std::uint64_t gfx_target = 0;
  std::optional<std::uint64_t> unique_id;
  Reading<Megahertz> top_clock = Missing::not_supported;
};

struct KfdTopology {
  /// The nodes in KFD's order, without the CPUs.
  std::vector<KfdNode> nodes;
  /// Why some node could not be read. Such a node belongs to no known card. A device cgroup gives
  /// `no_permission`.
  std::optional<Missing> unread;
};

/// The topology is empty where the host has no KFD.
KfdTopology read_kfd_topology(const Path& kfd);

std::vector<ComputeUnit> compute_units(const std::vector<KfdNode>& nodes);

/// The memory size, summed over one GPU's partitions.
Reading<Bytes> bank_size(const std::vector<KfdNode>& nodes);

}  // namespace gputare::amd
