#pragma once

#include <cstdint>
#include <optional>
#include <string>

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

}  // namespace gputare::amd
