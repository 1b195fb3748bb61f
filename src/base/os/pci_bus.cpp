#include "base/os/pci_bus.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

// Filtering by these classes leaves out a card's audio function and its bridges, and NVSwitches.
constexpr std::string_view display_class = "0x03";
constexpr std::string_view accelerator_class = "0x12";

}  // namespace

bool PciDevice::is_nvidia_gpu() const {
  return vendor == "0x10de" && device_class.starts_with(display_class);
}

// The ES1000 and the Rage XL are the consoles of older servers.
bool PciDevice::is_amd_gpu() const { return vendor == "0x1002" && device != "0x515e" && device != "0x4752"; }

SystemResult<std::vector<PciDevice>> list_pci_devices(const Path& sysfs) {
  const Path bus = sysfs / "bus/pci/devices";
  auto addresses = list_folder(bus);
  if (!addresses) return tl::make_unexpected(addresses.error());
  std::ranges::sort(*addresses);
  std::vector<PciDevice> devices;
  for (const std::string& address : *addresses) {
    const Path folder = bus / address;
    const auto read = [&](const char* name) {
      return std::string{trim(read_attribute(folder / name).value_or(""))};
    };
    const std::string device_class = read("class");
    if (!device_class.starts_with(display_class) && !device_class.starts_with(accelerator_class)) continue;
    devices.push_back({address, read("vendor"), read("device"), device_class,
                       Path{read_link(folder / "driver").value_or("")}.filename(),
                       file_exists(folder / "physfn")});
  }
  return devices;
}

}  // namespace gputare
