#pragma once

#include <memory>
#include <vector>

#include "node/driver/driver.hpp"
#include "record/model/message.hpp"

namespace gputare {

struct OpenGpu {
  GpuInfo info;
  /// The device is null if `info.error` is set.
  std::shared_ptr<Device> device;
};

struct OpenNode {
  std::vector<DriverInfo> drivers;
  /// Both vendors' GPUs, by index.
  std::vector<OpenGpu> gpus;
};

HostPaths host_paths(const Open& request);

/// Opens every driver and GPU. A driver or GPU that hangs gets an error that names the call, and the others
/// go on.
OpenNode open_node(const Open& request);

}  // namespace gputare
