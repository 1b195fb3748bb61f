#pragma once

#include <string>
#include <vector>

#include "base/os/files.hpp"

namespace gputare {

struct PciDevice {
  /// The address as the kernel writes it: 0000:18:00.0.
  std::string address;
  /// The vendor, device and class ids as sysfs has them, such as "0x10de".
  std::string vendor;
  std::string device;
  std::string device_class;
  /// "nvidia", "amdgpu", "vfio-pci", ...; empty if it is bound to none.
  std::string driver;
  bool is_virtual_function = false;

  [[nodiscard]] bool is_nvidia_gpu() const;
  [[nodiscard]] bool is_amd_gpu() const;
};

/// The display controllers and accelerators, in the order of their addresses. Listing them wakes none.
SystemResult<std::vector<PciDevice>> list_pci_devices(const Path& sysfs);

}  // namespace gputare
