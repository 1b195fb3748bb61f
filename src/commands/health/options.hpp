#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/time.hpp"
#include "base/units.hpp"
#include "session/config/options.hpp"

namespace gputare {

enum class HealthCheck {
  count,
  bus,
  recovery,
  uncorrected_errors,
  corrected_errors,
  remap_failed,
  remap_pending,
  retired_pages,
  temperature,
  pcie,
  vbios,
  clocks,
  locks,
  processes,
  memory,
};

constexpr auto names(HealthCheck /*tag*/) {
  using enum HealthCheck;
  return std::to_array<Named<HealthCheck>>({{count, "count"},
                                            {bus, "bus"},
                                            {recovery, "recovery"},
                                            {uncorrected_errors, "uncorrected-errors"},
                                            {corrected_errors, "corrected-errors"},
                                            {remap_failed, "remap-failed"},
                                            {remap_pending, "remap-pending"},
                                            {retired_pages, "retired-pages"},
                                            {temperature, "temperature"},
                                            {pcie, "pcie"},
                                            {vbios, "vbios"},
                                            {clocks, "clocks"},
                                            {locks, "locks"},
                                            {processes, "processes"},
                                            {memory, "memory"}});
}

/// The options of `check`. `doctor` shares the timeout.
struct CheckOptions : Options {
  Seconds timeout = 30s;
  /// A timeout that somebody gave holds whatever happens. The default leaves out the driver's start.
  bool timeout_is_given = false;
  /// The checks to run. An empty set means all of them.
  std::set<HealthCheck> only;
  std::set<HealthCheck> skipped;

  std::optional<int> gpu_count;
  bool empty = false;
  Seconds empty_within = 0s;
  /// Any of these versions will do.
  std::vector<std::string> vbios;
  bool same_vbios = false;
  Count uncorrected_errors{0};
  Count corrected_errors{50'000'000};
  std::optional<Count> retired_pages;
  std::optional<Celsius> warning_temperature;
  std::optional<Celsius> critical_temperature;
  std::optional<Megahertz> application_clock;
  std::optional<Megahertz> application_memory_clock;
  std::optional<int> pcie_generation;
  std::optional<int> pcie_width;

  [[nodiscard]] bool wants(HealthCheck check) const {
    return (only.empty() || only.contains(check)) && !skipped.contains(check);
  }
};

}  // namespace gputare
