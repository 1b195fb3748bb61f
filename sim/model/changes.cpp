#include "sim/model/changes.hpp"

#include <algorithm>

namespace gputare::sim {
namespace {

constexpr std::uint64_t xid_fell_off_the_bus = 79;

void notify(Node& node, unsigned gpu, Notice::Type type, std::uint64_t data = 0) {
  node.notices.push_back({.serial = node.last_notice() + 1, .gpu = gpu, .type = type, .data = data});
}

void reset_counters(Node& node, unsigned gpu) {
  node.gpus[gpu].counters = {.joules = Meter(node.driver.energy_step), .since = node.now};
}

void set_level(Node& node, unsigned gpu, Level level) {
  apply(node, {.gpu = gpu, .setting = Setting::level, .value = static_cast<double>(level)});
}

/// Leaving a level clears an Instinct's ceiling and a Radeon's memory clock, but not a Radeon's overdrive.
void leave_level(Node& node, unsigned gpu) {
  const Settings& settings = node.gpus[gpu].settings;
  if (settings.lock && node.gpus[gpu].spec().radeon == Radeon::none)
    apply(node, {.gpu = gpu, .setting = Setting::lock, .value = std::nullopt});
  if (settings.memory_lock_mhz)
    apply(node, {.gpu = gpu, .setting = Setting::memory_lock, .value = std::nullopt});
}

void set_as_someone_else(Node& node, unsigned gpu, const Event& event) {
  const Spec& spec = node.gpus[gpu].spec();
  const bool amd = spec.vendor == Vendor::amd;
  if (event.level) set_level(node, gpu, *event.level);
  if (event.clock_mhz) {
    const bool instinct = amd && spec.radeon == Radeon::none;
    if (instinct && !event.level) set_level(node, gpu, Level::determinism);
    const unsigned mhz = nearest_clock_step(spec, *event.clock_mhz);
    apply(node, {.gpu = gpu, .setting = Setting::lock, .value = mhz, .min_mhz = amd ? spec.min_mhz : mhz});
  }
  if (event.unlock && amd) set_level(node, gpu, Level::automatic);
  if (event.unlock && (!amd || node.gpus[gpu].settings.lock))
    apply(node, {.gpu = gpu, .setting = Setting::lock, .value = std::nullopt});
  if (event.power_limit_watts)
    apply(node, {.gpu = gpu, .setting = Setting::power_limit, .value = event.power_limit_watts});
  if (event.memory_mhz)
    apply(
        node,
        {.gpu = gpu, .setting = Setting::memory_lock, .value = nearest_memory_step(spec, *event.memory_mhz)});
  if (event.unlock_memory) apply(node, {.gpu = gpu, .setting = Setting::memory_lock, .value = std::nullopt});
  if (event.vboost) apply(node, {.gpu = gpu, .setting = Setting::vboost, .value = *event.vboost});
}

/// What an event does to one GPU at its start. Returns whether it also lasts.
bool strike(Node& node, unsigned gpu, const Event& event) {
  switch (event.kind) {
    case EventKind::xid: notify(node, gpu, Notice::xid, static_cast<std::uint64_t>(event.code)); return false;
    case EventKind::ecc_error:
      (event.corrected ? node.gpus[gpu].corrected_errors : node.gpus[gpu].uncorrected_errors) += event.count;
      notify(node, gpu, event.corrected ? Notice::corrected_error : Notice::uncorrected_error);
      return false;
    case EventKind::counter_reset: reset_counters(node, gpu); return false;
    case EventKind::set: set_as_someone_else(node, gpu, event); return false;
    case EventKind::lost: notify(node, gpu, Notice::xid, xid_fell_off_the_bus); return true;
    case EventKind::reset:
      reset_counters(node, gpu);
      restore_defaults(node, gpu);
      return true;
    default: return true;
  }
}

void drain_memory_of(Node& node, const Client& client) {
  if (!node.driver.drain_bytes_per_second || node.conditions.full()) return;
  Event leftover;
  leftover.kind = EventKind::leftover;
  leftover.id = Name("leftover");
  leftover.gpus = client.gpus;
  leftover.memory_bytes = client.memory_bytes + client.managed_bytes;
  leftover.bytes_per_second = node.driver.drain_bytes_per_second;
  begin(node, leftover);
}

void stop_using(Node& node, Client& client) {
  client.until = node.now + (client.alive ? node.driver.teardown_seconds : 0);
  client.alive = false;
  client.load = {};
}

void end_events(Node& node, const Event& end) {
  const auto named = [&](const Name& id) { return end.id.empty() || id.view() == end.id.view(); };
  for (Event& event : node.conditions) {
    if (!named(event.id)) continue;
    event.gpus.remove(end.gpus);
    if (event.gpus.empty()) event.until = node.now;
  }
  for (Client& client : node.clients) {
    if (!client.tenant || !named(client.id)) continue;
    GpuSet left = client.gpus;
    left.remove(end.gpus);
    if (left.empty()) {
      stop_using(node, client);
    } else {
      client.gpus = left;
    }
  }
  expire(node);
}

}  // namespace

void apply(Node& node, Change change) {
  Settings& settings = node.gpus[change.gpu].settings;
  const double value = change.value.value_or(0);
  const auto whole = static_cast<unsigned>(value);
  switch (change.setting) {
    case Setting::lock:
      settings.lock.reset();
      if (change.value) settings.lock = ClockRange{change.min_mhz, whole};
      break;
    case Setting::memory_lock:
      settings.memory_lock_mhz.reset();
      if (change.value) settings.memory_lock_mhz = whole;
      break;
    case Setting::power_limit: settings.power_limit_watts = value; break;
    case Setting::vboost: settings.vboost = whole; break;
    case Setting::persistence: settings.persistence = whole != 0; break;
    case Setting::level:
      if (settings.level == static_cast<Level>(whole)) return;
      leave_level(node, change.gpu);
      settings.level = static_cast<Level>(whole);
      break;
  }
  change.seconds = node.now;
  node.changes.push_back(change);
}

void restore_defaults(Node& node, unsigned gpu) {
  const Settings& settings = node.gpus[gpu].settings;
  const double default_watts = node.gpus[gpu].spec().limit_watts;
  set_level(node, gpu, Level::automatic);
  if (settings.lock) apply(node, {.gpu = gpu, .setting = Setting::lock, .value = std::nullopt});
  if (settings.memory_lock_mhz)
    apply(node, {.gpu = gpu, .setting = Setting::memory_lock, .value = std::nullopt});
  if (settings.power_limit_watts != default_watts)
    apply(node, {.gpu = gpu, .setting = Setting::power_limit, .value = default_watts});
  if (settings.vboost != 0) apply(node, {.gpu = gpu, .setting = Setting::vboost, .value = 0});
}

void begin(Node& node, Event event) {
  if (event.kind == EventKind::end) {
    end_events(node, event);
    return;
  }
  // A node with no GPU can still have a failing driver.
  bool lasts = !event.pattern.empty();
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
    if (event.gpus.has(gpu)) lasts = strike(node, gpu, event);
  }
  if (!lasts) return;
  if (event.bytes_per_second) {
    const double drained_after = static_cast<double>(event.memory_bytes) / *event.bytes_per_second;
    event.duration = std::min(drained_after, event.duration.value_or(drained_after));
  }
  event.since = node.now;
  if (event.duration) event.until = node.now + *event.duration;
  node.conditions.push_back(event);
}

void set_load(Node& node, int key, Load load) {
  for (Client& client : node.clients) {
    if (client.key != key) continue;
    client.load = load;
    if (load.seconds) client.load_until = client.load_until.value_or(node.now) + *load.seconds;
  }
}

void show_row(Gpu& gpu, const LoggedRow& row) {
  gpu.logged = row;
  gpu.settings.power_limit_watts = row[Column::power_limit].value_or(gpu.settings.power_limit_watts);
}

void client_exited(Node& node, int key) {
  for (Client& client : node.clients) {
    if (client.key == key && client.alive) stop_using(node, client);
  }
  expire(node);
}

void expire(Node& node) {
  const auto over = [&](const auto& item) { return item.until && *item.until <= node.now; };
  node.conditions.erase_if(over);
  for (Client& client : node.clients) {
    if (over(client) && client.alive) stop_using(node, client);
    if (over(client)) drain_memory_of(node, client);
  }
  node.clients.erase_if(over);
}

std::optional<double> next_expiry(const Node& node) {
  std::optional<double> first;
  const auto consider = [&](const auto& item) {
    if (item.until && (!first || *item.until < *first)) first = item.until;
  };
  std::ranges::for_each(node.conditions, consider);
  std::ranges::for_each(node.clients, consider);
  return first;
}

}  // namespace gputare::sim
