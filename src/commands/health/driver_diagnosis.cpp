
#include <fmt/format.h>

#include <algorithm>

#include "base/os/pci_bus.hpp"
#include "commands/health/diagnosis.hpp"
#include "node/load/libraries.hpp"
#include "session/client/agent_client.hpp"

namespace gputare::health {
namespace {

void diagnose_bus(const Path& sysfs, Diagnosis& diagnosis) {
  for (const PciDevice& device : list_pci_devices(sysfs).value_or(std::vector<PciDevice>{})) {
    const std::string own_driver = device.is_amd_gpu() ? "amdgpu" : "nvidia";
    if ((!device.is_amd_gpu() && !device.is_nvidia_gpu()) || device.driver == own_driver) continue;
    if (device.driver.empty() && !device.is_virtual_function) {
      diagnosis.add(
          {"PCI bus", Severity::lacking, fmt::format("the GPU at {} has no driver", device.address),
           fmt::format("sudo modprobe {}; sudo dmesg says why it did not take this GPU", own_driver)});
    } else if (!device.driver.empty()) {
      diagnosis.add(
          {"PCI bus", Severity::absent,
           fmt::format("the GPU at {} is bound to {}, not {}", device.address, device.driver, own_driver)});
    }
  }
}

void diagnose_persistence(Diagnosis& diagnosis) {
  const Examination& found = diagnosis.examination;
  const bool was_slow = found.start_time >= slow_start && !found.hello.gpus.empty();
  if (was_slow) {
    const Error slow = finished_slow_start(found.start_time);
    diagnosis.add({"persistence", Severity::lacking, slow.what, slow.next_step});
  }
  for (const ExaminedGpu& gpu : found.gpus) {
    const auto& settings = gpu.state.settings;
    const auto mode = std::ranges::find(settings, "persistence-mode", &Setting::name);
    if (mode == settings.end()) continue;
    const std::vector gpus{gpu.state.info.index};
    if (mode->value == "on") {
      diagnosis.add({"persistence", Severity::fine, "persistence mode is on", "", gpus});
    } else if (gpu.state.info.display_active) {
      diagnosis.add({"persistence", Severity::absent,
                     "persistence mode is off, but a display keeps the driver loaded", "", gpus});
    } else {
      diagnosis.add(
          {"persistence", Severity::lacking,
           "persistence mode is off, so each command may wait up to 4 s for each GPU while the driver starts",
           persistence_advice, gpus});
    }
  }
}

}  // namespace

void diagnose_drivers(const CheckOptions& options, Diagnosis& diagnosis) {
  const Hello& hello = diagnosis.examination.hello;
  if (const auto& unread = diagnosis.examination.unread)
    diagnosis.add({"GPUs", Severity::broken, unread->error.what, unread->error.next_step});
  for (const DriverInfo& driver : hello.drivers) {
    const std::string topic = driver.vendor == Vendor::amd ? "amdgpu" : "NVIDIA driver";
    const std::string version =
        driver.version.value_or(driver.vendor == Vendor::amd ? "the kernel's own" : "version unknown");
    if (!driver.error) {
      diagnosis.add({topic, Severity::fine, version});
    } else if (driver.installed) {
      diagnosis.add({topic, Severity::broken, driver.error->what, driver.error->next_step});
    } else {
      diagnosis.add({topic, Severity::absent, driver.error->what});
    }
  }
  diagnose_persistence(diagnosis);
  diagnose_bus(options.sysfs, diagnosis);
  const bool is_explained =
      std::ranges::any_of(hello.drivers, [](const DriverInfo& d) { return d.installed && d.error; });
  if (!hello.drivers.empty() && hello.gpus.empty() && !is_explained)
    diagnosis.add(
        {"GPUs", Severity::broken, "none was found",
         "install the GPU's driver or, in a container, pass the GPU in. To try gputare without one: "
         "gputare-sim 8xh100 -- gputare doctor"});
}

void diagnose_libraries(Diagnosis& diagnosis) {
  for (const DriverInfo& driver : diagnosis.examination.hello.drivers) {
    if (!driver.installed) continue;
    for (const load::Library& library : load::find_libraries(driver.vendor)) {
      const std::string topic{library.name};
      if (library.file) {
        diagnosis.add({topic, Severity::fine, *library.file});
      } else {
        diagnosis.add({topic, library.is_optional ? Severity::absent : Severity::lacking,
                       fmt::format("{}; {}", library.file.error().what, library.purpose),
                       library.file.error().next_step});
      }
    }
  }
}

}  // namespace gputare::health
