#include "driver/node.hpp"

#include <algorithm>
#include <array>

#include "driver/guarded.hpp"

namespace gputare {
namespace {

struct VendorDriver {
  Vendor vendor;
  Driver (*open)(const HostPaths&);
};

constexpr std::array vendors{VendorDriver{Vendor::nvidia, nvidia::open_driver},
                             VendorDriver{Vendor::amd, amd::open_driver}};

struct PlacedGpu {
  /// Its address, then the order in which the drivers listed it.
  std::pair<PciAddress, std::size_t> place;
  OpenGpu gpu;
};

// gVisor's sandbox is one process to the host, so the driver lists all of its GPU use under one PID, which
// inside names the sandbox's init. Its kernel always gives this build date.
bool in_gvisor(const Path& procfs) {
  const auto version = read_attribute(procfs / "version");
  return version && version->find("#1 SMP Sun Jan 10 15:06:54 PST 2016") != std::string::npos;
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
  for (const auto& [vendor, open] : vendors) {
    auto driver = Guarded{[open = open, paths = host_paths(request)] { return open(paths); }}.wait(
        request.open_timeout, request.start_timeout);
    if (!driver) driver = Driver{.info = {.vendor = vendor, .installed = true, .error = driver.error()}};
    node.drivers.push_back(driver->info);
    open_gpus(*driver, request.open_timeout, placed);
  }
  std::ranges::sort(placed, {}, &PlacedGpu::place);
  const bool sandboxed = in_gvisor(host_paths(request).procfs);
  for (auto& [place, gpu] : placed) {
    if (sandboxed) {
      gpu.info.lists_host_pids = true;
      gpu.info.remarks.emplace_back("under gVisor, the sandbox's processes cannot be told apart");
    }
    gpu.info.index = static_cast<int>(node.gpus.size());
    node.gpus.push_back(std::move(gpu));
  }
  return node;
}

}  // namespace gputare
