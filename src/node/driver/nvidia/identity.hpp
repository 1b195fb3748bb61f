#pragma once

#include <string>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "record/model/gpu.hpp"

namespace gputare::nvidia {

/// Where a GPU stands among those that NVML counts.
struct DevicePosition {
  unsigned index = 0;
  unsigned count = 0;
  Path procfs;
  Path sysfs;
};

/// On failure, returns NVML's code.
tl::expected<std::string, nvml::Return> read_uuid(const Gpu& gpu);

/// Reads the name, address, minor, display and speed hint.
void read_identity(Gpu& gpu, GpuInfo& info);

/// Takes what `info` lacks of UUID, name and address from the kernel module, which remembers a lost GPU.
void complete_identity(const DevicePosition& place, GpuInfo& info);

/// Why a GPU cannot be opened, and what to do about it.
Error why_unusable(std::string_view call, nvml::Return code);

}  // namespace gputare::nvidia
