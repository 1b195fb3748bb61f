// What `doctor` says of the drivers, the GPUs, and the libraries that a load needs.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/os/pci_bus.hpp"
#include "base/text.hpp"
#include "commands/health/doctor.hpp"
#include "commands/health/snapshot.hpp"
#include "node/load/libraries.hpp"
#include "node/selection/selection.hpp"
#include "record/model/gpu.hpp"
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
  const NodeSnapshot& found = diagnosis.snapshot;
  const bool was_slow = found.start_time >= slow_start && !found.hello.gpus.empty();
  if (was_slow) {
    const Error slow = finished_slow_start(found.start_time);
    diagnosis.add({"persistence", Severity::lacking, slow.what, slow.next_step});
  }
  for (const GpuSnapshot& gpu : found.gpus) {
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

/// "memory_used_bytes" becomes "memory-used".
std::string short_name(std::string_view key) {
  for (const std::string_view unit :
       {"_bytes", "_ratio", "_mhz", "_watts", "_celsius", "_joules", "_bits", "_count"})
    if (key.ends_with(unit)) key.remove_suffix(unit.size());
  if (key == "process") return "processes";
  const bool is_singular = key.ends_with("_error") || key.ends_with("_replay") || key.ends_with("_reason");
  return normal_name(key) + (is_singular ? "s" : "");
}

void diagnose_readings(const GpuSnapshot& gpu, Diagnosis& diagnosis) {
  std::vector<std::string> offered;
  std::vector<std::string> absent;
  std::vector<std::string> failed;
  for (const auto& [key, value] : readings_of(gpu)) {
    if (value || value.is(Missing::stale)) {
      offered.push_back(short_name(key));
    } else if (value.is(Missing::not_supported)) {
      absent.push_back(short_name(key));
    } else if (!value.is(Missing::asleep)) {
      failed.push_back(fmt::format("{} ({})", short_name(key), name_of(value.error())));
    }
  }
  // AMD's throttle reasons come from counters, and so only from the second sample on.
  if (gpu.state.sample.throttle_reasons.is(Missing::not_read)) offered.emplace_back("throttle-reasons");
  const std::vector gpus{gpu.state.info.index};

  if (!offered.empty()) diagnosis.add({"readings", Severity::fine, join(offered, ", "), "", gpus});
  if (!absent.empty()) diagnosis.add({"readings", Severity::absent, join(absent, ", "), "", gpus});
  if (gpu.state.sample.clock.is(Missing::asleep))
    diagnosis.add({"readings", Severity::absent, "the others, since it sleeps and is not woken", "", gpus});
  if (!failed.empty())
    diagnosis.add({"readings", Severity::lacking, join(failed, ", "),
                   "look for GPU errors in dmesg; no-permission needs root, or a job that has this GPU",
                   gpus});
}

constexpr const char* leave_mig =
    "use a GPU without MIG, or have root turn it off: nvidia-smi -i INDEX -mig 0";

bool is_about_mig(const std::string& remark) { return remark.starts_with("MIG:"); }

/// The next step for a driver's remark. It is empty where the hardware is simply built that way.
std::string next_step_for(const std::string& remark) {
  constexpr auto by_opening = std::to_array<std::pair<std::string_view, const char*>>({
      {unheard_faults_remark, unheard_faults_mend},
      {"gpu_metrics version", "update gputare; if that does not help, report this version"},
      {"it is partitioned", "keep its other partitions idle, or have root set the SPX partition mode"},
      {"only KFD shows it", "give this container the host's /sys, or mount that and give --sysfs"},
      {"under gVisor", "run gputare outside the sandbox"},
  });
  if (is_about_mig(remark)) return fmt::format("keep its other instances idle; or {}", leave_mig);
  for (const auto& [opening, next_step] : by_opening)
    if (remark.starts_with(opening)) return next_step;
  return "";
}

// Some readings exist only from the second sample on, or only while the GPU is awake.
bool reading_works(const auto& reading) {
  return reading || reading.is(Missing::not_read) || reading.is(Missing::stale) ||
         reading.is(Missing::asleep);
}

void diagnose_verdict(const GpuSnapshot& gpu, Diagnosis& diagnosis) {
  const GpuInfo& info = gpu.state.info;
  const Sample& sample = gpu.state.sample;
  const std::vector gpus{info.index};
  const bool is_contained = !diagnosis.snapshot.hello.sees_host_pids && !info.listed_by_daemon;
  const bool hides_others = is_contained && !info.lists_host_pids;
  const std::array<std::pair<const char*, bool>, 8> signs{{
      {hides_others ? "other processes in this PID namespace" : "other processes",
       reading_works(gpu.state.processes)},
      {"memory that no process owns",
       reading_works(sample.memory_used) && reading_works(sample.unlisted_memory)},
      {"a clock that sags or leaves its lock", reading_works(sample.clock) && reading_works(sample.busy)},
      {"throttling", reading_works(sample.throttle_reasons)},
      {"throttling between samples", reading_works(sample.thermal_time)},
      {"uncorrected errors", reading_works(sample.uncorrected_errors)},
      {"changed settings", !gpu.state.settings.empty() || sample.clock.is(Missing::asleep)},
      {"energy", reading_works(sample.energy) || reading_works(sample.power)},
  }};
  std::vector<std::string> seen;
  std::vector<std::string> unseen;
  for (const auto& [what, shows] : signs) (shows ? seen : unseen).emplace_back(what);
  if (!seen.empty()) diagnosis.add({"verdict", Severity::fine, "sees " + join(seen, ", "), "", gpus});
  if (!unseen.empty())
    diagnosis.add({"verdict", Severity::lacking, "cannot see " + join(unseen, ", "),
                   std::ranges::any_of(info.remarks, is_about_mig)
                       ? fmt::format("MIG takes readings away, so {}", leave_mig)
                       : "a reading that is absent has no mend here, but a newer driver may offer it",
                   gpus});

  const auto limit = [&](std::string what, std::string next_step, Severity severity = Severity::lacking) {
    diagnosis.add({"verdict", severity, std::move(what), std::move(next_step), gpus});
  };
  if (hides_others)
    limit("cannot see other processes outside this PID namespace: their memory only makes a run inconclusive",
          info.sandboxed ? "run gputare outside the sandbox" : "use the host's PID view");
  if (is_contained && info.lists_host_pids && !info.sandboxed)
    limit("a process that comes during the run is presumed the command's, without proof",
          "use the host's PID view");
  if (info.vendor == Vendor::amd && ::geteuid() != 0)
    limit("other users' graphics and video clients show only by their memory", "run gputare with sudo");
  if (info.vendor == Vendor::nvidia)
    limit("the driver does not show a clock lock that was made without gputare; give --expect-clocks for one",
          "", Severity::absent);
  for (const std::string& remark : info.remarks) {
    const std::string next_step = next_step_for(remark);
    limit(remark, next_step, next_step.empty() ? Severity::absent : Severity::lacking);
  }
}

void diagnose_visible(Diagnosis& diagnosis) {
  const auto visible = select_visible(diagnosis.snapshot.hello.gpus, environment_variable);
  if (!visible)
    return diagnosis.add({"selection", Severity::lacking, visible.error().what, visible.error().next_step});
  diagnosis.add(
      {"selection", Severity::fine, "without --gpus, a run takes " + label_indexes(visible->indexes)});
  for (const std::string& warning : visible->warnings)
    diagnosis.add({"selection", Severity::lacking, warning});
}

}  // namespace

void diagnose_drivers(const CheckOptions& options, Diagnosis& diagnosis) {
  const Hello& hello = diagnosis.snapshot.hello;
  if (const auto& unread = diagnosis.snapshot.unread)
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
  for (const DriverInfo& driver : diagnosis.snapshot.hello.drivers) {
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

void diagnose_gpus(Diagnosis& diagnosis) {
  const auto& gpus = diagnosis.snapshot.gpus;
  for (const GpuSnapshot& gpu : gpus) {
    const GpuInfo& info = gpu.state.info;
    if (gpu.unread) {
      diagnosis.add({"GPUs",
                     info.forbidden ? Severity::absent : Severity::broken,
                     gpu.unread->error.what,
                     gpu.unread->error.next_step,
                     {info.index}});
    } else {
      const auto vbios = gpu.state.health.vbios ? ", VBIOS " + *gpu.state.health.vbios : "";
      diagnosis.add({"GPUs",
                     Severity::fine,
                     info.name + vbios + (info.forbidden ? ", not ours to use" : ""),
                     "",
                     {info.index}});
    }
    if (const auto imposed = imposed_power_limit(gpu.state.settings))
      diagnosis.add({"power limit", Severity::lacking, imposed->what, imposed->next_step, {info.index}});
  }
  if (!gpus.empty()) diagnose_visible(diagnosis);
  for (const GpuSnapshot& gpu : gpus)
    if (!gpu.unread) diagnose_readings(gpu, diagnosis);
  for (const GpuSnapshot& gpu : gpus)
    if (!gpu.unread) diagnose_verdict(gpu, diagnosis);
}

}  // namespace gputare::health
