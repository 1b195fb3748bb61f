#include "node/driver/nvidia/identity.hpp"

#include <algorithm>

#include "base/os/pci_bus.hpp"
#include "base/text.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/nvidia/library.hpp"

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

/// CUDA does not publish how it ranks GPUs. This rank is only a guess, which the selection then pins.
std::optional<double> read_speed_hint(Gpu& gpu, const Reading<Megahertz>& top_clock) {
  const auto cores = gpu.read(gpu.api().cores);
  if (cores && top_clock) return *cores * top_clock->value;
  int major = 0;
  int minor = 0;
  if (gpu.api().compute_capability(gpu.handle(), &major, &minor) != nvml::success) return std::nullopt;
  return major + minor / 10.0;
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

tl::expected<std::string, nvml::Return> read_uuid(const Gpu& gpu) {
  std::array<char, nvml::uuid_size> buffer{};
  const nvml::Return code = gpu.api().uuid(gpu.handle(), buffer.data(), nvml::uuid_size);
  if (code != nvml::success) return tl::make_unexpected(code);
  std::string uuid = text_in(buffer);
  if (!uuid.starts_with("GPU-") && !uuid.starts_with("MIG-") && !is_bare_uuid(uuid))
    return tl::make_unexpected(nvml::unknown_error);
  return uuid;
}

void read_identity(Gpu& gpu, GpuInfo& info) {
  const nvml::Functions& api = gpu.api();
  std::array<char, nvml::name_size> name{};
  if (api.name(gpu.handle(), name.data(), nvml::name_size) == nvml::success)
    info.name = printable(text_in(name));
  // Only the text has the function number, which is not 0 on a virtual function.
  if (const auto pci = gpu.read(api.pci_info)) info.pci_address = parse_pci_address(text_in(pci->busId));
  if (const auto minor = gpu.read(api.minor)) info.minor = static_cast<int>(*minor);
  info.display_active = gpu.read(api.display_active).value_or(0) == nvml::enabled;
  info.speed_hint = read_speed_hint(gpu, info.top_clock);
}

void complete_identity(const DevicePosition& place, GpuInfo& info) {
  if (!info.uuid.empty() && !info.name.empty() && info.pci_address) return;
  const auto gpus = gpus_of_module(place.procfs);
  auto known = std::ranges::find_if(gpus, [&](const ModuleGpu& gpu) {
    return gpu.address == info.pci_address || (!gpu.uuid.empty() && gpu.uuid == info.uuid);
  });
  // NVML and the module both list GPUs in PCI order. In a device cgroup NVML counts fewer, and then a GPU's
  // position says nothing.
  if (info.uuid.empty() && !info.pci_address && gpus.size() == place.count)
    known = gpus.begin() + place.index;
  if (known == gpus.end()) return;

  if (info.uuid.empty()) info.uuid = printable(known->uuid);
  if (info.name.empty()) info.name = printable(known->name);
  info.pci_address = known->address;
}

Error why_unusable(std::string_view call, nvml::Return code) {
  const std::string failure = describe_failure(call, code);
  if (why_missing(code) == Missing::no_permission)
    return {"this process may not open it: " + failure, "use a GPU that this job or container was given"};
  if (code == nvml::insufficient_power) return {"it lacks power: " + failure, "check its power cables"};
  if (why_missing(code) == Missing::not_supported)
    return {"the driver does not support it: " + failure, "install a driver that does"};
  // A GPU that has fallen off the bus gives 999 as often as 15.
  return {"it is lost: " + failure, "`sudo dmesg` shows the Xid; a GPU reset or a reboot may bring it back"};
}

}  // namespace gputare::nvidia
