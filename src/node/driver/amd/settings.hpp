#pragma once

#include <span>
#include <string>
#include <vector>

#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver.hpp"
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

// The functions below read and write a card's control files, and give errors that a user can act on.

struct Write {
  Attribute attribute;
  std::string line;
};

using Writes = std::vector<Write>;

/// Returns the control file's trimmed text.
ChangeResult<std::string> read_control(const Card& card, const Attribute& attribute);

/// Makes the writes in order, and stops at the first that fails.
ChangeResult<> write_controls(std::span<const Write> writes);

/// The writes as a user would type them.
std::string shell_command(std::span<const Write> writes);

/// The failure for a driver that accepted `written` but shows `read`.
tl::unexpected<ChangeFailure> did_not_take(const std::string& written, const std::string& read);

}  // namespace gputare::amd
