#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/driver/amd/kfd_topology.hpp"

namespace gputare::amd {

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
