#include "node/driver/amd/devices.hpp"
#include "node/driver/amd/kfd_details.hpp"
#include "node/driver/amd/sensors.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/health.hpp"

namespace gputare::amd {
namespace {

Error no_controls() {
  return {"its controls are in /sys/class/drm, which this host does not show",
          "run without settings, or lock from the host"};
}

class KfdOnlyDevice final : public Device {
 public:
  explicit KfdOnlyDevice(DeviceSeed seed)
      : seed_(std::move(seed)),
        processes_(seed_.process_sources, seed_.model.is_apu),
        bank_(seed_.found.nodes.front().folder / "mem_banks/0") {}

  GpuInfo describe() override {
    GpuInfo info = seed_.info;
    info.memory_total = bank_size(seed_.found.nodes);
    info.shares_host_memory = seed_.model.is_apu;
    info.remarks.emplace_back("only KFD shows it, not /sys/class/drm, so it has no sensors");
    has_used_memory_ = has_file(bank_, "used_memory");
    return info;
  }

  Sample sample() override {
    Sample sample = sample_without_sensors(Missing::not_supported);
    sample.memory_used = memory_used();
    return sample;
  }

  // Only AMD's packaged driver has this file. Each partition repeats the whole GPU's value.
  Reading<Bytes> memory_used() override {
    if (!has_used_memory_) return Missing::not_supported;
    const auto text = read_text(bank_, "used_memory");
    if (!text) return has_vanished(text.error()) ? Missing::device_lost : missing_for(text.error());
    return parse_number(*text).map([](std::uint64_t bytes) { return Bytes{static_cast<double>(bytes)}; });
  }

  Reading<std::vector<GpuProcess>> processes() override { return processes_.read(memory_used()); }
  void look_closer(ProcessesListed& listed) override { add_kfd_details(listed, seed_.process_sources); }
  std::vector<Setting> settings() override { return {}; }
  ErrorCounts error_counts() override { return {Missing::not_supported, Missing::not_supported}; }
  GpuHealth health() override { return health_without_readings(Missing::not_supported); }
  std::vector<Fault> take_faults() override { return {}; }

  ChangeResult<SettingsPlan> plan_settings(const GpuSettings& /*wanted*/, bool /*outlives_us*/,
                                           Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{no_controls()});
  }
  ChangeResult<> apply_settings(const SettingsPlan& /*plan*/, Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{no_controls()});
  }
  ChangeResult<> restore_settings(const Restoration& /*restoration*/, Setter /*setter*/) override {
    return tl::make_unexpected(ChangeFailure{{no_controls().what, "restore it from the host"}});
  }

 private:
  DeviceSeed seed_;
  ProcessList processes_;
  Path bank_;
  bool has_used_memory_ = false;
};

}  // namespace

std::unique_ptr<Device> make_kfd_only_device(DeviceSeed seed) {
  return std::make_unique<KfdOnlyDevice>(std::move(seed));
}

}  // namespace gputare::amd
