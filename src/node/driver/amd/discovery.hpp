#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/gpu.hpp"

namespace gputare::amd {

enum class Family {
  other,
  mi2xx,  // MI210, MI250, MI250X
  mi3xx,  // MI300A to MI355X
};

/// What a PCI device id says about a GPU.
struct Model {
  std::string name;
  Family family = Family::other;
  bool is_apu = false;
  /// Whether the board has two dies, each shown as a GPU.
  bool has_twin = false;
};

/// An id that is not in the table is placed by KFD's `gfx_target_version`, which is 0 if unknown.
Model identify(std::optional<unsigned> device_id, std::uint64_t gfx_target);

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

/// One physical GPU, from its DRM card and its KFD nodes.
struct FoundGpu {
  /// The address is missing only if `error` is set.
  std::optional<PciAddress> address;
  std::string uuid;
  std::optional<unsigned> device_id;
  /// /sys/class/drm/cardN/device. It is missing where only KFD shows the GPU.
  std::optional<Path> card;
  std::vector<Path> connectors;
  /// The GPU has one KFD node for each partition.
  std::vector<KfdNode> nodes;
  /// Why a KFD node could not be read. It is set only on a GPU without nodes, since that node is likely the
  /// GPU's own.
  std::optional<Missing> unread_node;
  std::optional<Error> error;
};

struct Discovery {
  /// The GPUs in PCI bus order.
  std::vector<FoundGpu> gpus;
  /// The addresses of cards that are bound to the old `radeon` driver.
  std::vector<std::string> radeon_cards;
};

Discovery discover(const Path& sysfs);

}  // namespace gputare::amd
