// What the sensors show, which is the truth unless a `lie` event says otherwise.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "sim/model/node.hpp"

namespace gputare::sim {

const Lie* lie_of(const Node& node, unsigned gpu, Sensor sensor);
bool shows_nan(const Node& node, unsigned gpu, Sensor sensor);

/// Notes what the late sensors have to show later. Call it before each stretch of constant rates.
void remember_levels(Node& node);

/// Calls `add(level, from, to)` for each piece of what a sensor shows from the node's time until `to`.
void sense_until(const Node& node, unsigned gpu, Sensor sensor, double truth, double to,
                 const std::function<void(double, double, double)>& add);

// An integer has no NaN, so these have every bit set instead.
unsigned sensed_clock_mhz(const Node& node, unsigned gpu);
double sensed_watts(const Node& node, unsigned gpu);
/// Without the driver's own share.
std::uint64_t sensed_memory(const Node& node, unsigned gpu);

/// A client's memory as this GPU's process list gives it, or nothing if it is not on the list.
std::optional<std::uint64_t> listed_memory(const Node& node, unsigned gpu, const Client& client);

/// A profiling counter's mean from one state of a GPU to a later one.
struct CounterSample {
  double seconds = 0;
  Activity totals;
  std::uint32_t nan_bits = 0;

  static CounterSample of(const Node& node, unsigned gpu);
  double mean_since(const CounterSample& earlier, Engine engine) const;
};

}  // namespace gputare::sim
