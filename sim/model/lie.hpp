// The ways in which a sensor can be wrong while its calls succeed.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sim/model/activity.hpp"

namespace gputare::sim {

/// The values below `busy` are those of `Engine`.
enum class Sensor : std::uint8_t { busy = 12, memory, processes, power, energy, clock };
inline constexpr auto sensor_words = std::to_array<std::string_view>(
    {"1001", "1002", "1003", "1004", "1005", "1006", "1007", "1008", "1009", "1010", "1011", "1012", "busy",
     "memory", "processes", "power", "energy", "clock"});
static_assert(Activity{}.values.size() == static_cast<std::size_t>(Sensor::busy));

constexpr Sensor sensor_of(Engine engine) { return static_cast<Sensor>(engine); }

struct Lie {
  enum class Way : std::uint8_t { zero, factor, other, late, nan };
  static constexpr auto way_words =
      std::to_array<std::string_view>({"zero", "factor", "other", "late", "nan"});

  Sensor sensor = Sensor::busy;
  Way way = Way::zero;
  double factor = 1;
  unsigned other_gpu = 0;
  double late_seconds = 0;
};

/// What a late sensor should have shown from this time on.
struct PastLevel {
  double since = 0;
  float level = 0;
  std::uint8_t gpu = 0;
  Sensor sensor = Sensor::busy;
};

}  // namespace gputare::sim
