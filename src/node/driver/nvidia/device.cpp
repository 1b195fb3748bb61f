#include "node/driver/nvidia/device.hpp"

#include <algorithm>

#include "node/driver/changing.hpp"
#include "node/driver/health.hpp"
#include "node/driver/nvidia/clock_tables.hpp"
#include "node/driver/nvidia/controls.hpp"
#include "node/driver/nvidia/dcgm.hpp"
#include "node/driver/nvidia/events.hpp"
#include "node/driver/nvidia/gpm.hpp"
#include "node/driver/nvidia/health.hpp"
#include "node/driver/nvidia/memory.hpp"
#include "node/driver/nvidia/mig.hpp"
#include "node/driver/nvidia/plan.hpp"
#include "node/driver/nvidia/processes.hpp"
#include "node/driver/nvidia/sampler.hpp"
#include "node/driver/nvidia/settings.hpp"
#include "record/model/remarks.hpp"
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
  NvidiaDevice(std::shared_ptr<const nvml::Functions> api, const Quirks& quirks, DevicePosition place)
      : api_(std::move(api)), quirks_(quirks), place_(std::move(place)), sampler_(quirks) {}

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
    info.memory_total = member_of(memory(), &Memory::total);
    std::erase_if(info.remarks, [](const std::string& remark) { return remark.starts_with("MIG:"); });
    info.remarks.emplace_back(
        "MIG: only the chosen instances are watched; others share the GPU's clocks and power, and are not "
        "seen");
  }

  Sample sample() override {
    if (!gpu_) return unreadable_sample(why_closed_);
    const auto errors_before = gpu_->unknown_errors();
    Sample sample = sampler_.sample(*gpu_);
    sample.memory_used = memory_used();
    // A GPU that has fallen off the bus often answers everything with 999, and never says "lost".
    const bool answered = std::ranges::any_of(
        telemetry_fields, [&](const TelemetryField& field) { return field.get(sample).has_value(); });
    if (!answered && gpu_->unknown_errors() > errors_before) blame_failures_on(Missing::device_lost, sample);
    return sample;
  }

  Reading<Bytes> memory_used() override {
    if (!gpu_) return why_closed_;
    return member_of(memory(), &Memory::used);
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
    info_.memory_total = member_of(found, &Memory::total);
    info_.memory_includes_reserve = found && found->includes_reserve;
    // GB10 has no memory of its own to report. Beside a Grace CPU, the GPU's memory is a NUMA node.
    info_.shares_host_memory = found.is(Missing::not_supported) || gpu_->read(api_->numa_node).has_value();
  }

  Reading<Memory> memory() {
    if (!memory_from_instances_) return read_memory(*gpu_);
    if (instances_.empty()) return Missing::failed;
    return instances_.memory();
  }

  std::shared_ptr<const nvml::Functions> api_;
  Quirks quirks_;
  DevicePosition place_;
  Sampler sampler_;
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

}  // namespace

std::unique_ptr<Device> make_device(std::shared_ptr<const nvml::Functions> api, const Quirks& quirks,
                                    DevicePosition place) {
  return std::make_unique<NvidiaDevice>(std::move(api), quirks, std::move(place));
}

}  // namespace gputare::nvidia
