// How a GPU answers its load, its settings and its faults.
//
// Between two changes to a node every rate is constant until a launch ends, so any reader can carry
// a copy forward to the present by itself, and nothing needs to tick.
#pragma once

#include <cstdint>
#include <optional>

#include "sim/model/node.hpp"

namespace gputare::sim {

/// One cause of a lowered clock.
struct Slowdown {
  bool shown = false;
  /// The share of the time that its counter gains.
  double counted = 0;
};

struct OperatingPoint {
  /// The sum of the clients' busy shares, which can pass 1.
  double demand = 0;
  /// What the utilization sensor sees.
  double busy = 0;
  bool has_context = false;
  unsigned clock_mhz = 0;
  double watts = 0;
  Slowdown power_cap;
  /// The load itself has reached the power limit. The clock would be this without that limit.
  std::optional<unsigned> uncapped_mhz;
  Slowdown sw_thermal;
  Slowdown hw_thermal;
  Slowdown power_brake;
  bool hw_slowdown = false;
  std::optional<double> forced_celsius;
};

/// A GPU at rest, with the counters of a node that has been up for a while.
Gpu idle_gpu(std::size_t spec_index, const Driver& driver);

OperatingPoint operating_point(const Node& node, unsigned gpu);

/// The lower of the limit that was set and one that a BMC imposes.
double enforced_watts(const Node& node, unsigned gpu);

/// The row of a real log that the GPU shows now, which it does only while `work` is on it.
const LoggedRow* replayed_row(const Node& node, unsigned gpu);

/// What the GPU's engines do at this moment.
Activity activity(const Node& node, unsigned gpu);

/// Runs the counters, the temperatures and the clients' work forward to `now`.
void advance(Node& node, double now);

/// The work that a client gets done in a second.
double speed(const Node& node, const Client& client);

/// Without the driver's own share.
std::uint64_t memory_used(const Node& node, unsigned gpu);

unsigned celsius(const Node& node, unsigned gpu);
unsigned utilization_percent(const Node& node, unsigned gpu);
/// Memory traffic, which follows the load.
unsigned memory_utilization_percent(const Node& node, unsigned gpu);

}  // namespace gputare::sim
