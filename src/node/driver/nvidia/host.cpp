#include "node/driver/nvidia/host.hpp"

#include <algorithm>

#include "base/os/pci_bus.hpp"
#include "base/text.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare::nvidia {
namespace {

/// The entries of a folder that are named by PCI address, in PCI order.
std::vector<std::pair<PciAddress, Path>> pci_entries(const Path& folder) {
  std::vector<std::pair<PciAddress, Path>> entries;
  for (const auto& name : list_folder(folder).value_or(std::vector<std::string>{}))
    if (const auto address = parse_pci_address(name)) entries.emplace_back(*address, folder / name);
  std::ranges::sort(entries);
  return entries;
}

}  // namespace

std::vector<BusGpu> gpus_on_bus(const Path& sysfs) {
  std::vector<BusGpu> gpus;
  for (const PciDevice& device : list_pci_devices(sysfs).value_or(std::vector<PciDevice>{}))
    if (const auto address = parse_pci_address(device.address); address && device.is_nvidia_gpu())
      gpus.push_back({*address, device.driver});
  return gpus;
}

std::vector<ModuleGpu> gpus_of_module(const Path& procfs) {
  const DriverCall call("read of /proc/driver/nvidia/gpus");
  std::vector<ModuleGpu> gpus;
  for (const auto& [address, folder] : pci_entries(procfs / "driver/nvidia/gpus")) {
    const std::string lines = read_attribute(folder / "information").value_or("");
    const auto value = [&](std::string_view key) {
      return std::string(find_value(lines, key, ':').value_or(""));
    };
    if (value("GPU Excluded") == "Yes") continue;
    // The module writes question marks for the digits of a UUID that it does not know.
    const std::string uuid = value("GPU UUID");
    gpus.push_back({address, value("Model"), uuid.find('?') == std::string::npos ? uuid : ""});
  }
  return gpus;
}

}  // namespace gputare::nvidia
