#pragma once

#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "record/model/gpu.hpp"

namespace gputare::nvidia {

// Identifies NVIDIA GPUs by NVML, or by what the kernel says where NVML will not answer.

struct BusGpu {
  PciAddress address;
  /// "nvidia", "nouveau", "vfio-pci", ...; empty if it is bound to none.
  std::string kernel_driver;
};

/// Lists the NVIDIA GPUs on the bus, in PCI order.
std::vector<BusGpu> gpus_on_bus(const Path& sysfs);

struct ModuleGpu {
  PciAddress address;
  std::string name;
  /// The UUID is empty if the module never got as far as reading it.
  std::string uuid;
};

/// The GPUs that the kernel module has taken, in PCI order.
std::vector<ModuleGpu> gpus_of_module(const Path& procfs);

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
