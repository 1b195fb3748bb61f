#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/driver/amd/kfd_topology.hpp"

namespace gputare::amd {

/// One physical GPU, from its DRM card and its KFD nodes.
struct FoundGpu {
  /// Nothing only with `error`.
  std::optional<PciAddress> address;
  std::string uuid;
  std::optional<unsigned> device_id;
  /// /sys/class/drm/cardN/device. Nothing where only KFD shows the GPU.
  std::optional<Path> card;
  std::vector<Path> connectors;
  /// One for each partition.
  std::vector<KfdNode> nodes;
  /// Set if it has no node while some node could not be read, which is then likely its own.
  std::optional<Missing> unread_node;
  std::optional<Error> error;
};

struct Discovery {
  /// In PCI bus order.
  std::vector<FoundGpu> gpus;
  /// The addresses of cards that are bound to the old `radeon` driver.
  std::vector<std::string> radeon_cards;
};

Discovery discover(const Path& sysfs);

}  // namespace gputare::amd
