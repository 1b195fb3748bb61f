#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/reading.hpp"
#include "base/result.hpp"
#include "commands/health/options.hpp"

namespace gputare::health {

/// The states, from the mildest. As in Nagios's own plugins, a known fault outranks what is not known.
enum class State { skipped, ok, unknown, warning, critical };

constexpr auto names(State /*tag*/) {
  return std::to_array<Named<State>>({{State::skipped, "skipped"},
                                      {State::ok, "ok"},
                                      {State::unknown, "unknown"},
                                      {State::warning, "warning"},
                                      {State::critical, "critical"}});
}

/// What one check has found. A check that passes and has nothing to add leaves no finding.
struct Finding {
  State state = State::ok;
  /// This is empty where a driver or a GPU could not be read at all, which no flag skips.
  std::optional<HealthCheck> check;
  std::optional<int> gpu;
  /// The text does not name the GPU.
  Error text;
};

/// Where one check, of a GPU or of the node, notes what it finds.
class Notes {
 public:
  Notes(std::vector<Finding>& findings, HealthCheck check, std::optional<int> gpu)
      : findings_(findings), check_(check), gpu_(gpu) {}

  void add(State state, std::string message, std::string next_step = {});

  /// Whether the reading has a value. If not, that is noted: as skipped where this GPU never offers it, and
  /// else as a problem.
  template <class T>
  bool has(const Reading<T>& reading, std::string_view what) {
    if (!reading) add_missing(reading.error(), what);
    return reading.has_value();
  }

 private:
  void add_missing(Missing why, std::string_view what);

  std::vector<Finding>& findings_;
  HealthCheck check_;
  std::optional<int> gpu_;
};

/// The worst state of these findings, and at least `ok`.
State worst_of(const std::vector<Finding>& findings);

}  // namespace gputare::health
