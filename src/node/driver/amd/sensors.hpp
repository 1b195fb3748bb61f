#pragma once

#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/gpu_metrics.hpp"
#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {

/// A sample in which everything that `Sensors` reads is missing for one reason.
Sample sample_without_sensors(Missing why);

/// A card's activity, clocks, power, temperature and throttling: from the text files, which are finer
/// and keep their units from chip to chip, else from `gpu_metrics`, else from the lists of clock levels.
class Sensors {
 public:
  Sensors(const Card& card, const Model& model);

  /// Reads a whole sample, except for the memory in use.
  Sample read();

  [[nodiscard]] bool show_an_apu() const { return show_an_apu_; }
  [[nodiscard]] bool power_covers_twin() const { return has_twin_ && !is_second_die_; }
  [[nodiscard]] std::vector<std::string> remarks() const;

 private:
  Reading<GpuMetrics> read_metrics();
  void add_counters(Sample& sample, const GpuMetrics& metrics);

  const Card& card_;
  Attribute power_state_, busy_, memory_busy_, clock_, memory_clock_;
  Attribute clock_levels_, memory_clock_levels_;
  Attribute instant_power_, average_power_, junction_, edge_, metrics_;
  Reading<Celsius> critical_;

  Time awake_until_;
  bool is_instinct_;
  bool has_twin_;
  bool is_second_die_ = false;
  bool show_an_apu_ = false;
  bool metrics_were_understood_ = false;
  std::optional<std::string> unknown_metrics_version_;
  ResidencyTracker residencies_;
};

/// A card's memory counters. They need no firmware call, so they also read while the card sleeps.
class Vram {
 public:
  Vram(const Card& card, const Model& model);

  [[nodiscard]] Reading<Bytes> total() const { return total_; }
  [[nodiscard]] Reading<Bytes> used() const;
  /// The host memory that is lent to an APU, which is where its processes' memory mostly lies.
  [[nodiscard]] Reading<Bytes> lent() const;
  [[nodiscard]] Reading<Bytes> most_lent() const;
  [[nodiscard]] Reading<Bytes> used_with_lent() const;

 private:
  const Card& card_;
  Attribute used_;
  Attribute lent_;
  Reading<Bytes> total_;
};

}  // namespace gputare::amd
