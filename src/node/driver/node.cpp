#include "node/driver/node.hpp"

#include <algorithm>
#include <array>

#include "base/container_engine.hpp"
#include "base/os/gvisor.hpp"
#include "base/os/pci_bus.hpp"
#include "node/driver/guarded.hpp"

namespace gputare {
namespace {

struct VendorDriver {
  Vendor vendor;
  Driver (*open)(const HostPaths&);
};

constexpr std::array vendors{VendorDriver{Vendor::nvidia, nvidia::open_driver},
                             VendorDriver{Vendor::amd, amd::open_driver}};

// The PCI bus only adds a warning, so a sysfs that hangs must not hold up the GPUs that do answer.
constexpr Seconds bus_call_limit = 200ms;

struct PlacedGpu {
  /// The sort key: the GPU's address, then the order in which the drivers listed it.
  std::pair<PciAddress, std::size_t> place;
  OpenGpu gpu;
};

void note_unbound_gpus(const std::vector<PciDevice>& bus, DriverInfo& driver) {
  for (const PciDevice& device : bus) {
    const bool is_the_vendors = driver.vendor == Vendor::amd ? device.is_amd_gpu() : device.is_nvidia_gpu();
    // A virtual function has no driver until a guest takes it.
    if (is_the_vendors && device.driver.empty() && !device.is_virtual_function)
      driver.unbound_gpus.push_back(device.address);
  }
}

void open_gpus(Driver& driver, Seconds limit, std::vector<PlacedGpu>& gpus) {
  std::vector<std::pair<std::shared_ptr<Device>, Guarded<GpuInfo>>> opening;
  for (auto& unopened : driver.devices) {
    const std::shared_ptr<Device> device = std::move(unopened);
    opening.emplace_back(device, Guarded{[device] { return device->describe(); }});
  }
  PciAddress place;
  for (auto& [device, described] : opening) {
    auto result = described.wait(limit);
    GpuInfo info =
        result ? std::move(*result) : GpuInfo{.vendor = driver.info.vendor, .error = result.error()};
    // A lost GPU may not know its address. It stays behind the one that the driver lists before it.
    place = info.pci_address.value_or(place);
    if (!info.error &&
        std::ranges::any_of(gpus, [&](const PlacedGpu& other) { return other.gpu.info.uuid == info.uuid; }))
      info.error = {"it has the same UUID as another GPU",
                    "look for GPU errors in dmesg, and update the driver"};
    const bool usable = !info.error;
    gpus.push_back({{place, gpus.size()}, {std::move(info), usable ? device : nullptr}});
  }
}

}  // namespace

HostPaths host_paths(const Open& request) { return {request.sysfs, request.procfs.value_or("/proc")}; }

OpenNode open_node(const Open& request) {
  OpenNode node;
  std::vector<PlacedGpu> placed;
  Guarded bus{[sysfs = host_paths(request).sysfs] {
    return list_pci_devices(sysfs).value_or(std::vector<PciDevice>{});
  }};
  for (const auto& [vendor, open] : vendors) {
    auto driver = Guarded{[open = open, paths = host_paths(request)] { return open(paths); }}.wait(
        request.open_timeout, request.start_timeout);
    if (!driver) driver = Driver{.info = {.vendor = vendor, .installed = true, .error = driver.error()}};
    node.drivers.push_back(driver->info);
    open_gpus(*driver, request.open_timeout, placed);
  }
  std::ranges::sort(placed, {}, &PlacedGpu::place);
  if (auto devices = bus.wait(bus_call_limit)) {
    // A copy of sysfs may lack the links to the drivers.
    std::erase_if(*devices, [&](const PciDevice& device) {
      return std::ranges::any_of(placed, [&](const PlacedGpu& known) {
        return known.gpu.info.pci_address == parse_pci_address(device.address);
      });
    });
    for (DriverInfo& driver : node.drivers) note_unbound_gpus(*devices, driver);
  }
  const auto engine = own_container_engine();
  for (auto& [place, gpu] : placed) {
    gpu.info.engine = engine;
    gpu.info.sandboxed = in_gvisor();
    if (gpu.info.sandboxed)
      gpu.info.remarks.emplace_back(
          "under gVisor, a process counts as on it while it holds the device open, and none outside is "
          "named");
    gpu.info.index = static_cast<int>(node.gpus.size());
    node.gpus.push_back(std::move(gpu));
  }
  return node;
}

}  // namespace gputare
