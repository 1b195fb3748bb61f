#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "node/driver/driver.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/nvidia/device.hpp"
#include "node/driver/nvidia/host.hpp"
#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/return_code.hpp"

namespace gputare::nvidia {
namespace {

Driver unusable(bool installed, Error error) {
  return {.info = {.vendor = Vendor::nvidia, .installed = installed, .error = std::move(error)}};
}

/// The result where there is no library, or it finds no kernel module. That is a fault only where a GPU is
/// waiting for the driver, which a GPU that was given to nouveau or to a virtual machine is not.
Driver absent(const HostPaths& paths, const std::string& cause, const std::string& if_module_is_loaded) {
  const auto gpus = gpus_on_bus(paths.sysfs);
  const auto bound_to = [&](std::string_view name) {
    return std::ranges::find(gpus, name, &BusGpu::kernel_driver);
  };

  if (const auto gpu = bound_to("nvidia"); gpu != gpus.end())
    return unusable(true, {fmt::format("the NVIDIA GPU at {} has its kernel module, but {}",
                                       to_text(gpu->address), cause),
                           if_module_is_loaded});
  if (const auto gpu = bound_to(""); gpu != gpus.end())
    return unusable(true,
                    {fmt::format("the NVIDIA GPU at {} has no driver: {}", to_text(gpu->address), cause),
                     "install NVIDIA's driver, or load it with `sudo modprobe nvidia`; `sudo dmesg` says why "
                     "a load failed"});
  if (!gpus.empty())
    return unusable(false,
                    {fmt::format("the NVIDIA GPU at {} is bound to {}, and {}", to_text(gpus.front().address),
                                 printable(gpus.front().kernel_driver), cause),
                     "to use that GPU here, bind it to NVIDIA's own driver"});
  return unusable(false, {fmt::format("{}, and no NVIDIA GPU is on the PCI bus", cause), {}});
}

nvml::Return start(const nvml::Functions& api) {
  const DriverStart starting;
  return api.init();
}

Driver failed_to_start(const HostPaths& paths, const nvml::Functions& api, nvml::Return code) {
  const std::string failure = describe_failure(api.init.name(), code);
  const std::string file = printable(library_file(api.library));
  switch (code) {
    case nvml::driver_not_loaded:
      return absent(
          paths, failure,
          fmt::format("if {} is the CUDA toolkit's stub, take its folder off LD_LIBRARY_PATH; else check "
                      "that /dev/nvidiactl exists",
                      file));
    case nvml::library_mismatch:
      return unusable(
          true, {fmt::format("NVIDIA's library and its loaded kernel module differ in version, as after a "
                             "driver upgrade: {}",
                             failure),
                 "reboot, or stop every GPU process and reload the nvidia kernel modules"});
    case nvml::no_permission:
    case nvml::blocked_by_system:
      return unusable(
          true, {fmt::format("this process may not use the NVIDIA driver: {}", failure),
                 "check the permissions of /dev/nvidiactl, and that this job or container was given a GPU"});
    case nvml::function_not_found:
      return unusable(
          true, {fmt::format("{} does not export {}", file, api.init.name()), "reinstall NVIDIA's driver"});
    default:
      return unusable(true, {fmt::format("the NVIDIA driver does not start: {}", failure),
                             "see what `nvidia-smi` and `sudo dmesg` say"});
  }
}

std::optional<std::string> read_version(const nvml::Functions& api) {
  std::array<char, nvml::version_size> buffer{};
  if (api.driver_version(buffer.data(), nvml::version_size) != nvml::success) return std::nullopt;
  return printable(text_in(buffer));
}

Result<unsigned> count_gpus(const nvml::Functions& api) {
  constexpr unsigned most_gpus = 248;  // the device minors that the driver has for them
  unsigned count = 0;
  if (const auto code = api.count(&count); code != nvml::success)
    return fail(describe_failure(api.count.name(), code));
  if (count > most_gpus) return fail(fmt::format("{} gave {}", api.count.name(), count));
  return count;
}

}  // namespace

Driver open_driver(const HostPaths& paths) {
  const auto library = load_library();
  if (!library)
    return absent(paths, library.error().what,
                  "install the driver's libraries; give a container the GPU with the `utility` capability "
                  "(NVIDIA_DRIVER_CAPABILITIES=compute,utility)");
  const nvml::Functions& api = **library;
  if (const auto code = start(api); code != nvml::success) return failed_to_start(paths, api, code);

  Driver driver{.info = {.vendor = Vendor::nvidia, .version = read_version(api), .installed = true}};
  const auto count = count_gpus(api);
  if (!count) {
    driver.info.error = Error{"the NVIDIA driver cannot count its GPUs: " + count.error().what,
                              "see what `nvidia-smi` and `sudo dmesg` say"};
    return driver;
  }
  const auto version = parse_driver_version(driver.info.version.value_or(""));
  const Quirks quirks = version ? quirks_of(*version) : Quirks{};
  for (unsigned index = 0; index < *count; ++index)
    driver.devices.push_back(make_device(*library, quirks, {index, *count, paths.procfs, paths.sysfs}));
  return driver;
}

}  // namespace gputare::nvidia
