#pragma once

#include <vector>

#include "node/driver/amd/card.hpp"
#include "record/model/gpu.hpp"

namespace gputare::amd {

inline constexpr const char* level_file = "power_dpm_force_performance_level";
inline constexpr const char* limits_file = "pp_od_clk_voltage";

inline constexpr const char* power_limit_setting = "power-limit";
inline constexpr const char* level_setting = "performance-level";
inline constexpr const char* ceiling_setting = "clock-ceiling";

bool is_performance_level(std::string_view word);

/// The settings of a card that bear on a benchmark's speed.
class Settings {
 public:
  /// `default_ceiling` is given where the card's ceiling is known to start at its top clock.
  Settings(const Card& card, Reading<Megahertz> default_ceiling);

  /// A setting that cannot be read is left out.
  [[nodiscard]] std::vector<Setting> read() const;

 private:
  const Card& card_;
  Reading<Megahertz> default_ceiling_;
  Attribute power_state_, level_, limits_;
  Attribute power_limit_, default_power_limit_, compute_partition_, memory_partition_;
};

}  // namespace gputare::amd
