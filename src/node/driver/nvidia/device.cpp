#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/driver.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/health.hpp"
#include "node/driver/nvidia/controls.hpp"
#include "node/driver/nvidia/health.hpp"
#include "node/driver/nvidia/identity.hpp"
#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/mig.hpp"
#include "node/driver/nvidia/nvml_functions.hpp"
#include "node/driver/nvidia/plan.hpp"
#include "node/driver/nvidia/processes.hpp"
#include "node/driver/nvidia/profilers.hpp"
#include "node/driver/nvidia/sensors.hpp"
#include "node/driver/nvidia/settings.hpp"
#include "record/model/gpu.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::nvidia {
namespace {

/// Gives every reading that failed the reason `why`.
void blame_failures_on(Missing why, Sample& sample) {
  for (const TelemetryField& field : telemetry_fields)
    if (field.get(sample).is(Missing::failed)) field.set(sample, why);
}

Sample unreadable_sample(Missing why) {
  return {.memory_used = why,
          .busy = why,
          .memory_busy = why,
          .clock = why,
          .memory_clock = why,
          .power = why,
          .temperature = why,
          .throttle_reasons = why,
          .energy = why,
          .power_capped_time = why,
          .thermal_time = why,
          .power_brake_time = why};
}

template <class T>
bool is_refused(const Reading<T>& reading) {
  return reading.is(Missing::no_permission) || reading.is(Missing::not_supported);
}

class NvidiaDevice final : public Device {
 public:
  /// The constructor calls nothing, because getting the handle starts the GPU, which may take seconds or
  /// hang.
  NvidiaDevice(std::shared_ptr<const nvml::Functions> api, const Quirks& quirks, DevicePosition place)
      : api_(std::move(api)), quirks_(quirks), place_(std::move(place)), sensors_(quirks) {}

  GpuInfo describe() override {
    info_ = {.vendor = Vendor::nvidia, .lists_host_pids = quirks_.lists_host_pids};
    if (open()) {
      describe_clocks();
      read_identity(*gpu_, info_);
      describe_memory();
      info_.temperature_limit = read_temperature_limit(*gpu_);
      if (!events_->listen()) info_.remarks.emplace_back(unheard_faults_remark);
    }
    complete_identity(place_, info_);
    return info_;
  }

  void narrow_to(std::span<const ComputeUnit> instances, GpuInfo& info) override {
    // The compute instances of one GPU instance share its memory, so they are watched together.
    for (const ComputeUnit& unit : info.units)
      if (std::ranges::count(instances, unit.gpu_instance, &ComputeUnit::gpu_instance) > 0)
        info.watched_instances.push_back(unit.uuid);
    instances_.keep_only(info.watched_instances);
    instances_.refresh(*gpu_);
    memory_from_instances_ = processes_from_instances_ = true;
    info.memory_total = member_of(memory(), &MemoryUse::total);
    std::erase_if(info.remarks, [](const std::string& remark) { return remark.starts_with("MIG:"); });
    info.remarks.emplace_back(
        "MIG: only the chosen instances are watched; others share the GPU's clocks and power, and are not "
        "seen");
  }

  Sample sample() override {
    if (!gpu_) return unreadable_sample(why_closed_);
    const auto errors_before = gpu_->unknown_errors();
    Sample sample = sensors_.sample(*gpu_);
    sample.memory_used = memory_used();
    // A GPU that has fallen off the bus often answers everything with 999, and never says "lost".
    const bool answered = std::ranges::any_of(
        telemetry_fields, [&](const TelemetryField& field) { return field.get(sample).has_value(); });
    if (!answered && gpu_->unknown_errors() > errors_before) blame_failures_on(Missing::device_lost, sample);
    return sample;
  }

  Reading<Bytes> memory_used() override {
    if (!gpu_) return why_closed_;
    return member_of(memory(), &MemoryUse::used);
  }

  Reading<std::vector<GpuProcess>> processes() override {
    if (!gpu_) return why_closed_;
    if (!processes_from_instances_) {
      auto processes = read_processes(std::span(&*gpu_, 1), quirks_);
      if (processes) read_graphics_load(*gpu_, *processes);
      processes_from_instances_ = is_refused(processes) && !instances_.empty();
      if (!processes_from_instances_) return processes;
    }
    instances_.refresh(*gpu_);
    if (instances_.empty()) return Missing::failed;
    return read_processes(instances_.handles(), quirks_);
  }

  std::vector<Setting> settings() override { return gpu_ ? read_settings(*gpu_) : std::vector<Setting>{}; }

  ErrorCounts error_counts() override {
    if (!gpu_) return {why_closed_, why_closed_};
    return {read_ecc_errors(*gpu_, nvml::corrected), read_ecc_errors(*gpu_, nvml::uncorrected)};
  }

  GpuHealth health() override {
    if (!gpu_) return health_without_readings(why_closed_);
    GpuHealth health = read_health(*gpu_);
    if (info_.pci_address)
      limit_to_slot(place_.sysfs / "bus/pci/devices" / to_text(*info_.pci_address), health);
    return health;
  }

  std::vector<Fault> take_faults() override { return events_ ? events_->take() : std::vector<Fault>{}; }

  OpenedProfiler open_profiler(const std::vector<int>& fields, Seconds interval) override {
    if (!gpu_) return no_profiler(why_closed_, closed_error().what);
    if (is_in_mig_mode(*gpu_))
      return no_profiler(Missing::not_supported,
                         "under MIG the counters belong to the instances, which are not profiled");
    return has_gpm(*gpu_) ? open_gpm(*gpu_, fields) : open_dcgm(info_.uuid, fields, interval);
  }

  ChangeResult<SettingsPlan> plan_settings(const GpuSettings& wanted, bool outlives_us,
                                           Setter setter) override {
    if (!gpu_) return refuse(closed_error());
    return plan_changes(*gpu_, info_, wanted, outlives_us, setter);
  }

  void look_for_earlier_lock(SettingsPlan& plan, Setter setter) override {
    if (gpu_) plan_for_earlier_lock(*gpu_, info_, plan, setter);
  }

  ChangeResult<> apply_settings(const SettingsPlan& plan, Setter setter) override {
    if (!gpu_) return refuse(closed_error());
    return controls_->apply(plan, setter);
  }

  ChangeResult<> restore_settings(const Restoration& restoration, Setter setter) override {
    if (!gpu_) return refuse(closed_error());
    return controls_->restore(restoration, setter);
  }

 private:
  bool open() {
    nvml::Handle handle = nullptr;
    if (const auto code = api_->handle(place_.index, &handle); code != nvml::success)
      return give_up(api_->handle.name(), code);
    const auto uuid = read_uuid(Gpu(*api_, handle));
    if (!uuid) return give_up(api_->uuid.name(), uuid.error());
    info_.uuid = *uuid;
    events_.emplace(gpu_.emplace(*api_, handle));
    controls_.emplace(*gpu_, info_);
    return true;
  }

  bool give_up(std::string_view call, nvml::Return code) {
    // NVML counts the GPUs that a device cgroup keeps from us, and refuses only their handles.
    info_.forbidden = why_missing(code) == Missing::no_permission;
    why_closed_ = info_.forbidden ? Missing::no_permission : Missing::device_lost;
    info_.error = why_unusable(call, code);
    info_.memory_total = why_closed_;
    info_.top_clock = info_.clock_step = why_closed_;
    return false;
  }

  [[nodiscard]] Error closed_error() const {
    return info_.error.value_or(Error{"it has not been opened", {}});
  }

  void describe_clocks() {
    const auto clocks = read_supported_clocks(*gpu_);
    info_.clock_step = clocks ? widest_step(*clocks) : clocks.error();
    info_.top_clock = in_megahertz(gpu_->read(api_->top_clock, nvml::sm_clock));
    if (!info_.top_clock && clocks) info_.top_clock = clocks->back();
    info_.top_memory_clock = in_megahertz(gpu_->read(api_->top_clock, nvml::memory_clock));
  }

  void describe_memory() {
    if (is_in_mig_mode(*gpu_)) {
      instances_.refresh(*gpu_);
      info_.units = instances_.units();
      memory_from_instances_ = !instances_.empty() && is_refused(read_memory(*gpu_));
      info_.remarks.emplace_back(
          memory_from_instances_
              ? "MIG: only this process's instances are watched; others share the GPU's clocks and power, "
                "and cannot be seen from here"
              : "MIG: all instances are watched as one GPU, since they share its clocks and power");
    }
    const auto found = memory();
    info_.memory_total = member_of(found, &MemoryUse::total);
    info_.memory_includes_reserve = found && found->includes_reserve;
    // GB10 has no memory of its own to report. Beside a Grace CPU, the GPU's memory is a NUMA node.
    info_.shares_host_memory = found.is(Missing::not_supported) || gpu_->read(api_->numa_node).has_value();
  }

  Reading<MemoryUse> memory() {
    if (!memory_from_instances_) return read_memory(*gpu_);
    if (instances_.empty()) return Missing::failed;
    return instances_.memory();
  }

  std::shared_ptr<const nvml::Functions> api_;
  Quirks quirks_;
  DevicePosition place_;
  Sensors sensors_;
  GpuInfo info_;

  std::optional<Gpu> gpu_;
  Missing why_closed_ = Missing::not_read;
  std::optional<FaultEvents> events_;
  std::optional<Controls> controls_;

  // Under MIG the GPU itself gives its memory and its processes only to a privileged caller.
  MigInstances instances_;
  bool memory_from_instances_ = false;
  bool processes_from_instances_ = false;
};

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
    driver.devices.push_back(std::make_unique<NvidiaDevice>(
        *library, quirks, DevicePosition{index, *count, paths.procfs, paths.sysfs}));
  return driver;
}

}  // namespace gputare::nvidia
