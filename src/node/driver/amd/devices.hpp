#pragma once

#include <memory>

#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/models.hpp"
#include "node/driver/amd/process_list.hpp"
#include "node/driver/driver.hpp"

namespace gputare::amd {

/// What discovery knows of a GPU, in the form that its `Device` starts from.
struct DeviceSeed {
  FoundGpu found;
  Model model;
  GpuInfo info;
  ProcessSources process_sources;
  /// The card before it on the bus, if both are dies of two-die boards.
  std::optional<Path> previous_die;
};

/// Makes the device for a GPU with a DRM card, which is the usual case.
std::unique_ptr<Device> make_card_device(DeviceSeed seed);

/// Makes the device for a GPU on a host that shows KFD and hides /sys/class/drm. It has memory and processes
/// at best.
std::unique_ptr<Device> make_kfd_only_device(DeviceSeed seed);

}  // namespace gputare::amd
