#include "sim/model/sensing.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/model/physics.hpp"

namespace gputare::sim {
namespace {

constexpr unsigned every_bit = ~0U;

double clients_bytes(const Node& node, unsigned gpu) {
  double sum = 0;
  for (const Client& client : node.clients)
    if (client.gpus.has(gpu)) sum += static_cast<double>(client.memory_bytes);
  return sum;
}

double true_level(const Node& node, unsigned gpu, Sensor sensor) {
  if (sensor < Sensor::busy) return activity(node, gpu)[static_cast<Engine>(sensor)];
  if (sensor == Sensor::memory) return static_cast<double>(memory_used(node, gpu));
  if (sensor == Sensor::processes) return clients_bytes(node, gpu);
  const OperatingPoint point = operating_point(node, gpu);
  if (sensor == Sensor::busy) return point.busy;
  return sensor == Sensor::clock ? point.clock_mhz : point.watts;
}

/// Before the first that is remembered, it is that one.
std::optional<double> past_level(const Node& node, unsigned gpu, Sensor sensor, double time) {
  std::optional<double> level;
  for (const PastLevel& past : node.past_levels)
    if (past.gpu == gpu && past.sensor == sensor && (!level || past.since <= time)) level = past.level;
  return level;
}

double shown_level(const Node& node, unsigned gpu, const Lie& lie, double truth) {
  switch (lie.way) {
    case Lie::Way::zero: return 0;
    case Lie::Way::factor: return truth * lie.factor;
    case Lie::Way::other: return true_level(node, lie.other_gpu, lie.sensor);
    case Lie::Way::late:
      return past_level(node, gpu, lie.sensor, node.now - lie.late_seconds).value_or(truth);
    case Lie::Way::nan: break;
  }
  return truth;
}

double sensed_level(const Node& node, unsigned gpu, Sensor sensor, double in_place_of_nan) {
  const double truth = true_level(node, gpu, sensor);
  const Lie* const lie = lie_of(node, gpu, sensor);
  if (lie == nullptr) return truth;
  return lie->way == Lie::Way::nan ? in_place_of_nan : shown_level(node, gpu, *lie, truth);
}

}  // namespace

const Lie* lie_of(const Node& node, unsigned gpu, Sensor sensor) {
  for (const Event& event : node.conditions)
    if (event.kind == EventKind::lie && event.gpus.has(gpu) && event.lie.sensor == sensor) return &event.lie;
  return nullptr;
}

bool shows_nan(const Node& node, unsigned gpu, Sensor sensor) {
  const Lie* const lie = lie_of(node, gpu, sensor);
  return lie != nullptr && lie->way == Lie::Way::nan;
}

void remember_levels(Node& node) {
  for (const Event& event : node.conditions) {
    if (event.kind != EventKind::lie || event.lie.way != Lie::Way::late) continue;
    for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
      if (!event.gpus.has(gpu)) continue;
      const auto level = static_cast<float>(true_level(node, gpu, event.lie.sensor));
      if (past_level(node, gpu, event.lie.sensor, node.now) != level)
        node.past_levels.push_back({node.now, level, static_cast<std::uint8_t>(gpu), event.lie.sensor});
    }
  }
}

void sense_until(const Node& node, unsigned gpu, Sensor sensor, double truth, double to,
                 const std::function<void(double, double, double)>& add) {
  const Lie* const lie = lie_of(node, gpu, sensor);
  double from = node.now;
  double level = lie == nullptr ? truth : shown_level(node, gpu, *lie, truth);
  if (lie != nullptr && lie->way == Lie::Way::late) {
    for (const PastLevel& past : node.past_levels) {
      const double shown_at = past.since + lie->late_seconds;
      if (past.gpu != gpu || past.sensor != sensor || shown_at <= from || shown_at >= to) continue;
      add(level, from, shown_at);
      from = shown_at;
      level = past.level;
    }
  }
  add(level, from, to);
}

unsigned sensed_clock_mhz(const Node& node, unsigned gpu) {
  return static_cast<unsigned>(sensed_level(node, gpu, Sensor::clock, every_bit));
}

double sensed_watts(const Node& node, unsigned gpu) {
  return sensed_level(node, gpu, Sensor::power, every_bit / 1e3);
}

std::uint64_t sensed_memory(const Node& node, unsigned gpu) {
  if (shows_nan(node, gpu, Sensor::memory)) return std::numeric_limits<std::int64_t>::max();
  return static_cast<std::uint64_t>(sensed_level(node, gpu, Sensor::memory, 0));
}

std::optional<std::uint64_t> listed_memory(const Node& node, unsigned gpu, const Client& client) {
  const Lie* const lie = lie_of(node, gpu, Sensor::processes);
  const bool is_anothers = lie != nullptr && lie->way == Lie::Way::other;
  if (!client.gpus.has(is_anothers ? lie->other_gpu : gpu)) return std::nullopt;
  if (lie == nullptr || is_anothers) return client.memory_bytes;
  const double truth = clients_bytes(node, gpu);
  const double shown = shown_level(node, gpu, *lie, truth);
  if (shown == 0 || truth == 0) return std::nullopt;
  return static_cast<std::uint64_t>(static_cast<double>(client.memory_bytes) * shown / truth);
}

CounterSample CounterSample::of(const Node& node, unsigned gpu) {
  CounterSample sample{.seconds = node.now, .totals = node.gpus[gpu].sensed_totals};
  for (unsigned engine = 0; engine < sample.totals.values.size(); ++engine)
    if (shows_nan(node, gpu, static_cast<Sensor>(engine))) sample.nan_bits |= 1U << engine;
  return sample;
}

double CounterSample::mean_since(const CounterSample& earlier, Engine engine) const {
  if ((nan_bits >> static_cast<unsigned>(engine) & 1U) != 0) return std::nan("");
  return (totals[engine] - earlier.totals[engine]) / (seconds - earlier.seconds);
}

}  // namespace gputare::sim
