#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/controls.hpp"
#include "node/driver/amd/devices.hpp"
#include "node/driver/amd/health.hpp"
#include "node/driver/amd/kfd_details.hpp"
#include "node/driver/amd/ras.hpp"
#include "node/driver/amd/sensors.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/amd/vram.hpp"

namespace gputare::amd {
namespace {

bool drives_a_display(const Path& connector) {
  return read_text(connector, "status") == "connected" && read_text(connector, "enabled") != "disabled";
}

Reading<Megahertz> highest_level(const Card& card, const char* levels_file) {
  if (card.is_asleep()) return Missing::asleep;
  const auto text = card.text(card.attribute(levels_file));
  if (!text) return text.error();
  const auto levels = parse_clock_levels(*text);
  if (!levels) return Missing::garbled;
  return levels->ceiling;
}

class CardDevice final : public Device {
 public:
  explicit CardDevice(DeviceSeed seed) : seed_(std::move(seed)) {}

  GpuInfo describe() override {
    GpuInfo& info = seed_.info;
    Model& model = seed_.model;
    const Card& card = card_.emplace(*seed_.found.card);

    const auto product = read_text(card.folder(), "product_name");
    if (product && !product->empty()) info.name = model.name = printable(*product);
    info.display_active = std::ranges::any_of(seed_.found.connectors, drives_a_display);
    if (!info.top_clock) info.top_clock = highest_level(card, "pp_dpm_sclk");
    info.top_memory_clock = highest_level(card, "pp_dpm_mclk");

    sensors_.emplace(card, model);
    info.shares_host_memory = model.is_apu = model.is_apu || sensors_->show_an_apu();
    info.power_covers_twin = sensors_->power_covers_twin();
    for (const auto& remark : sensors_->remarks()) info.remarks.push_back(remark);
    info.memory_total = vram_.emplace(card, model).total();
    if (model.is_apu) {
      info.shared_memory_total = vram_->most_lent();
      info.shared_memory_used = vram_->lent();
    }

    settings_.emplace(card, model.family == Family::other ? Missing::not_supported : info.top_clock);
    ras_.emplace(card);
    processes_.emplace(seed_.process_sources, info.display_active || model.is_apu);
    if (!info.error && card.is_gone())
      info.error = Error{fmt::format("{} has vanished", card.folder().string()),
                         "look for amdgpu errors in dmesg; the GPU may have been lost"};
    return info;
  }

  Sample sample() override {
    Sample sample = sensors_->read();
    sample.memory_used = vram_->used();
    return sample;
  }

  Reading<Bytes> memory_used() override { return vram_->used(); }
  Reading<std::vector<GpuProcess>> processes() override { return processes_->read(vram_->used_with_lent()); }
  void look_closer(ProcessesListed& listed) override { add_kfd_details(listed, seed_.process_sources); }
  std::vector<Setting> settings() override { return settings_->read(); }
  ErrorCounts error_counts() override {
    const auto errors = ras_->read();
    return {errors.corrected, errors.uncorrected};
  }
  GpuHealth health() override { return read_health(*card_, *ras_); }

  // amdgpu announces its events only through /dev/kfd, and opening that would make us a GPU process.
  std::vector<Fault> take_faults() override { return {}; }

  ChangeResult<SettingsPlan> plan_settings(const GpuSettings& wanted, bool /*outlives_us*/,
                                           Setter setter) override {
    return controls().plan(wanted, setter);
  }
  ChangeResult<> apply_settings(const SettingsPlan& plan, Setter setter) override {
    return controls().apply(plan, setter);
  }
  ChangeResult<> restore_settings(const Restoration& restoration, Setter setter) override {
    return controls().restore(restoration, setter);
  }

 private:
  /// The controls are made on first use, so that a process that only reads never touches another card.
  Controls& controls() {
    if (!controls_) controls_.emplace(*card_, seed_.model, seed_.info.top_clock, seed_.previous_die);
    return *controls_;
  }

  DeviceSeed seed_;
  std::optional<Controls> controls_;
  // describe() makes these, on the thread that may hang for this GPU.
  std::optional<Card> card_;
  std::optional<Sensors> sensors_;
  std::optional<Vram> vram_;
  std::optional<Settings> settings_;
  std::optional<RasCounters> ras_;
  std::optional<ProcessList> processes_;
};

}  // namespace

std::unique_ptr<Device> make_card_device(DeviceSeed seed) {
  return std::make_unique<CardDevice>(std::move(seed));
}

}  // namespace gputare::amd
