#include "sim/model/physics.hpp"

#include <algorithm>
#include <cmath>

#include "sim/model/sensing.hpp"

namespace gputare::sim {
namespace {

// An H100 under gpu-burn holds its top clock at 630 of 700 W, and warms from 41 to 65 °C. A B200
// under back-to-back attention kernels sinks from 1965 to 1580 MHz.
constexpr double ordinary_share_of_limit = 0.9;
constexpr double heavy_share_of_top_clock = 0.81;
constexpr double idle_celsius = 40;
constexpr double rise_at_limit_celsius = 28;
constexpr double warming_seconds = 10;
constexpr double uptime_seconds = 3600;
// An RTX 3090 and an RTX 4090 both kept their working clock for this long after their last kernel.
constexpr double seconds_until_rest = 1.6;

double square(double value) { return value * value; }

/// What a client adds to the idle power when it is fully busy at the top clock.
double load_watts(const Spec& spec, const Load& load) {
  const double limit = spec.limit_watts / spec.dies;
  const double ordinary = ordinary_share_of_limit * limit - spec.idle_watts;
  const double heavy = (limit - spec.idle_watts) / square(heavy_share_of_top_clock);
  return std::lerp(ordinary, heavy, load.heaviness);
}

unsigned wanted_clock(const Gpu& gpu, const OperatingPoint& point, double now) {
  const Spec& spec = gpu.spec();
  const auto& lock = gpu.settings.lock;
  const bool rests = point.demand == 0 && (!gpu.worked_at || now - *gpu.worked_at >= seconds_until_rest);
  if (!point.has_context || (rests && spec.resting_mhz != 0)) {
    const unsigned mhz = point.has_context ? spec.resting_mhz : spec.idle_mhz;
    // AMD's lock is only a ceiling, and deep sleep goes below any minimum.
    if (!lock || spec.vendor == Vendor::amd) return mhz;
    return std::clamp(mhz, lock->min_mhz, lock->max_mhz);
  }
  switch (gpu.settings.level) {
    case Level::low:
    case Level::min_sclk: return spec.min_mhz;
    case Level::standard: return (spec.min_mhz + spec.max_mhz) / 2;
    default: return lock ? lock->max_mhz : spec.max_mhz;
  }
}

void follow_log(OperatingPoint& point, const LoggedRow& row) {
  point.busy = row[Column::busy].value_or(100 * point.busy) / 100;
  point.clock_mhz = static_cast<unsigned>(row[Column::clock].value_or(point.clock_mhz));
  point.watts = row[Column::power].value_or(point.watts);
  point.forced_celsius = row[Column::temperature];
  point.uncapped_mhz.reset();
}

void lower_clock(OperatingPoint& point, const Spec& spec, double mhz) {
  point.clock_mhz = std::min(point.clock_mhz, nearest_clock_step(spec, mhz));
}

void apply_condition(OperatingPoint& point, const Spec& spec, const Event& event) {
  const auto slow_down = [&](Slowdown& cause) {
    cause.counted = event.share;
    if (event.counters_only) return;
    cause.shown = true;
    lower_clock(point, spec, event.clock_mhz.value_or(spec.max_mhz / 2.0));
  };
  switch (event.kind) {
    case EventKind::thermal:
      slow_down(event.hardware ? point.hw_thermal : point.sw_thermal);
      if (!event.counters_only) point.forced_celsius = spec.slowdown_celsius;
      break;
    case EventKind::power_brake: slow_down(point.power_brake); break;
    case EventKind::power_cap: slow_down(point.power_cap); break;
    case EventKind::hw_slowdown:
      point.hw_slowdown = true;
      lower_clock(point, spec, event.clock_mhz.value_or(spec.max_mhz / 2.0));
      break;
    case EventKind::slow_clock: lower_clock(point, spec, event.clock_mhz.value_or(spec.max_mhz / 4.0)); break;
    case EventKind::hot: point.forced_celsius = event.celsius; break;
    case EventKind::phantom_busy: point.busy = std::max(point.busy, event.share); break;
    default: break;
  }
}

void advance_sensors(Node& node, unsigned index, const OperatingPoint& point, const Activity& engines,
                     double now) {
  Gpu& gpu = node.gpus[index];
  const auto feed = [&](Meter& meter, Sensor sensor, double truth) {
    sense_until(node, index, sensor, truth, now,
                [&](double level, double from, double to) { meter.add(level, from, to); });
  };
  const Event* drift = node.condition(EventKind::energy_drift, index);
  feed(gpu.counters.joules, Sensor::energy, point.watts * (drift != nullptr ? drift->share : 1));
  feed(gpu.sensed_joules, Sensor::power, point.watts);
  feed(gpu.busy_seconds, Sensor::busy, point.busy);
  if (node.conditions.empty()) return gpu.sensed_totals.add(engines, now - node.now);
  for (std::size_t at = 0; at < engines.values.size(); ++at) {
    const auto engine = static_cast<Engine>(at);
    sense_until(
        node, index, sensor_of(engine), engines[engine], now,
        [&](double level, double from, double to) { gpu.sensed_totals[engine] += level * (to - from); });
  }
}

void advance_gpu(Node& node, unsigned index, double now) {
  Gpu& gpu = node.gpus[index];
  const Spec& spec = gpu.spec();
  const OperatingPoint point = operating_point(node, index);
  const double elapsed = now - node.now;

  const Activity engines = activity(node, index);
  gpu.joules.add(point.watts, node.now, now);
  gpu.activity_totals.add(engines, elapsed);
  advance_sensors(node, index, point, engines, now);
  gpu.counters.power_cap_seconds += point.power_cap.counted * elapsed;
  gpu.counters.sw_thermal_seconds += point.sw_thermal.counted * elapsed;
  gpu.counters.hw_thermal_seconds += point.hw_thermal.counted * elapsed;
  gpu.counters.power_brake_seconds += point.power_brake.counted * elapsed;

  if (point.demand > 0) gpu.worked_at = now;
  if (const Event* failing = node.condition(EventKind::failing_memory, index); failing && point.demand > 0) {
    const auto errors_by = [&](double time) {
      return static_cast<std::uint64_t>(static_cast<double>(failing->count) * time);
    };
    gpu.corrected_errors += errors_by(now) - errors_by(node.now);
  }

  const double heat = (point.watts - spec.idle_watts) / (spec.limit_watts / spec.dies - spec.idle_watts);
  const double settles_at = idle_celsius + rise_at_limit_celsius * heat;
  gpu.celsius = std::lerp(settles_at, gpu.celsius, std::exp(-elapsed / warming_seconds));
}

/// As measured on H100s in a training job.
Activity typical_activity(double busy) {
  Activity typical;
  typical[Engine::graphics] = busy;
  typical[Engine::sm] = 0.92 * busy;
  typical[Engine::occupancy] = 0.25 * busy;
  typical[Engine::tensor] = 0.28 * busy;
  typical[Engine::dram] = 0.2 * busy;
  return typical;
}

void advance_at_constant_rates(Node& node, double now) {
  remember_levels(node);
  for (Client& client : node.clients) client.work_done += speed(node, client) * (now - node.now);
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) advance_gpu(node, gpu, now);
  node.now = now;
}

Client* next_to_finish(Node& node, double by) {
  Client* first = nullptr;
  for (Client& client : node.clients) {
    if (!client.load_until || *client.load_until > by) continue;
    first = &client;
    by = *client.load_until;
  }
  return first;
}

}  // namespace

Gpu idle_gpu(std::size_t spec_index, const Driver& driver) {
  Gpu gpu;
  gpu.spec_index = spec_index;
  const Spec& spec = gpu.spec();
  gpu.settings.power_limit_watts = spec.limit_watts;
  gpu.celsius = idle_celsius;
  gpu.busy_seconds = Meter(driver.utilization_window);
  gpu.sensed_joules = Meter(1);  // NVML's power is a one-second mean.
  gpu.sensed_joules.prime(0, spec.idle_watts);
  // Real counters stand far from zero on a healthy GPU, so only their differences mean anything.
  gpu.counters.joules = Meter(driver.energy_step);
  gpu.counters.joules.prime(spec.idle_watts * uptime_seconds, spec.idle_watts);
  gpu.counters.power_cap_seconds = uptime_seconds / 2;
  gpu.counters.since = -uptime_seconds;
  return gpu;
}

OperatingPoint operating_point(const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  OperatingPoint point;
  double watts_at_top = 0;
  for (const Client& client : node.clients) {
    if (!client.gpus.has(gpu) || !client.alive || client.monitor) continue;
    point.has_context = true;
    point.demand += client.load.busy;
    watts_at_top += client.load.busy * load_watts(spec, client.load);
  }
  watts_at_top /= std::max(1.0, point.demand);
  point.busy = std::min(1.0, point.demand);
  point.clock_mhz = wanted_clock(node.gpus[gpu], point, node.now);
  if (spec.boost_mhz != 0) point.clock_mhz = std::min(point.clock_mhz, spec.boost_mhz);
  if (point.has_context)
    point.clock_mhz = std::min(point.clock_mhz, top_clock_at(spec, node.gpus[gpu].memory_mhz()));
  for (const Event& event : node.conditions) {
    if (event.gpus.has(gpu)) apply_condition(point, spec, event);
  }

  const double headroom = std::max(0.0, enforced_watts(node, gpu) / spec.dies - spec.idle_watts);
  const double top_mhz = spec.working_mhz();
  const double wanted_watts = watts_at_top * square(point.clock_mhz / top_mhz);
  if (wanted_watts > headroom) {
    if (!point.power_cap.shown) point.uncapped_mhz = point.clock_mhz;
    point.power_cap = {.shown = true, .counted = 1};
    lower_clock(point, spec, top_mhz * std::sqrt(headroom / watts_at_top));
  }
  point.watts = spec.idle_watts + std::min(wanted_watts, headroom);
  if (const LoggedRow* row = replayed_row(node, gpu)) follow_log(point, *row);
  return point;
}

double enforced_watts(const Node& node, unsigned gpu) {
  double watts = node.gpus[gpu].settings.power_limit_watts;
  for (const Event& event : node.conditions) {
    if (event.kind == EventKind::enforced_limit && event.gpus.has(gpu))
      watts = std::min(watts, event.power_limit_watts.value_or(watts));
  }
  return watts;
}

const LoggedRow* replayed_row(const Node& node, unsigned gpu) {
  const auto& row = node.gpus[gpu].logged;
  const auto is_work = [&](const Client& client) {
    return client.gpus.has(gpu) && client.alive && !client.tenant;
  };
  return row && std::ranges::any_of(node.clients, is_work) ? &*row : nullptr;
}

Activity activity(const Node& node, unsigned gpu) {
  Activity sum;
  Activity as_peer;
  double demand = 0;
  for (const Client& client : node.clients) {
    const Activity own = client.load.activity.value_or(typical_activity(client.load.busy));
    if (client.gpus.has(gpu)) {
      sum.add(own, 1);
      demand += client.load.busy;
    } else if (client.load.nvlink_peer == gpu) {
      as_peer[Engine::nvlink_rx] += own[Engine::nvlink_tx];
      as_peer[Engine::nvlink_tx] += own[Engine::nvlink_rx];
    }
  }
  as_peer.add(sum, 1 / std::max(1.0, demand));
  return as_peer;
}

void advance(Node& node, double now) {
  while (Client* client = next_to_finish(node, now)) {
    advance_at_constant_rates(node, std::max(client->load_until.value_or(0), node.now));
    client->load = {};
    client->load_until.reset();
  }
  advance_at_constant_rates(node, std::max(now, node.now));
}

double speed(const Node& node, const Client& client) {
  double slowest = 1;
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
    // A replay keeps the log's own time, whatever clock the log shows.
    if (!client.gpus.has(gpu) || node.gpus[gpu].logged) continue;
    const OperatingPoint point = operating_point(node, gpu);
    const double clock_share = static_cast<double>(point.clock_mhz) / node.gpus[gpu].spec().working_mhz();
    slowest = std::min(slowest, clock_share / std::max(1.0, point.demand));
  }
  return client.load.busy * slowest;
}

std::uint64_t memory_used(const Node& node, unsigned gpu) {
  std::uint64_t used = 0;
  for (const Client& client : node.clients) {
    if (client.gpus.has(gpu)) used += client.memory_bytes + client.managed_bytes;
  }
  for (const Event& event : node.conditions) {
    if (event.kind != EventKind::leftover || !event.gpus.has(gpu)) continue;
    const double drained = event.bytes_per_second.value_or(0) * (node.now - event.since);
    used += static_cast<std::uint64_t>(std::max(0.0, static_cast<double>(event.memory_bytes) - drained));
  }
  const Spec& spec = node.gpus[gpu].spec();
  return spec.memory_bytes == 0 ? used : std::min(used, spec.memory_bytes - spec.driver_bytes);
}

unsigned celsius(const Node& node, unsigned gpu) {
  const double degrees = operating_point(node, gpu).forced_celsius.value_or(node.gpus[gpu].celsius);
  return static_cast<unsigned>(std::lround(degrees));
}

unsigned utilization_percent(const Node& node, unsigned gpu) {
  if (shows_nan(node, gpu, Sensor::busy)) return ~0U;
  // A log's utilization has been averaged and delayed by the real driver already.
  if (const LoggedRow* row = replayed_row(node, gpu))
    return static_cast<unsigned>((*row)[Column::busy].value_or(0));
  return static_cast<unsigned>(std::lround(100 * node.gpus[gpu].busy_seconds.published_rate()));
}

unsigned memory_utilization_percent(const Node& node, unsigned gpu) {
  return std::min(utilization_percent(node, gpu), 100U) / 10;
}

}  // namespace gputare::sim
