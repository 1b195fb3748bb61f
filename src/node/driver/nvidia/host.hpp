#pragma once

#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/pci_address.hpp"

// What the kernel says about NVIDIA GPUs, for when NVML will not.

namespace gputare::nvidia {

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

}  // namespace gputare::nvidia
