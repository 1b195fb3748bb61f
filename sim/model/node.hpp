// The whole state of a simulated node, as plain data. Times are seconds since the node's start.
#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "sim/model/event.hpp"
#include "sim/model/fixed.hpp"
#include "sim/model/logged.hpp"
#include "sim/model/meter.hpp"
#include "sim/model/spec.hpp"

namespace gputare::sim {

inline constexpr unsigned max_mig_instances = 7;

/// Which id NVML's process lists hold.
enum class PidStyle : std::uint8_t { process, thread, host, sandbox };

/// Who may change settings.
enum class Privilege : std::uint8_t { nobody, everybody, root };

/// Whether libdcgm is there, and a host engine too.
enum class Dcgm : std::uint8_t { none, installed, running };

struct Driver {
  Vendor vendor = Vendor::nvidia;
  /// Without the simulator's mark.
  Name version;
  unsigned branch = 0;
  Privilege privilege = Privilege::everybody;
  std::optional<double> drain_bytes_per_second;
  double teardown_seconds = 0;
  double utilization_window = 0;
  double energy_step = 0;

  PidStyle pids = PidStyle::process;
  bool wide_records = false;
  bool host_utilization_pids = false;
  bool no_process_memory = false;
  bool no_memory_in_containers = false;
  bool call_costs = false;
  bool node_wide_vboost = false;
  bool bare_uuids = false;
  /// How long the log lasts, on a node that replays one.
  std::optional<double> replay_seconds;
  unsigned first_thermal_field = 0;
  int init_error = 0;
  unsigned mig_instances = 0;
  Dcgm dcgm = Dcgm::none;

  struct MetricsVersion {
    unsigned format;
    unsigned content;
  };
  std::optional<MetricsVersion> gpu_metrics;
  bool fuse = false;
  bool overdrive = false;
  bool old_clock_table = false;

  bool obeys(unsigned uid) const {
    return privilege == Privilege::everybody || (privilege == Privilege::root && uid == 0);
  }
};

struct ClockRange {
  unsigned min_mhz;
  unsigned max_mhz;
};

struct Settings {
  std::optional<ClockRange> lock;
  std::optional<unsigned> memory_lock_mhz;
  double power_limit_watts = 0;
  unsigned vboost = 0;
  bool persistence = true;
  Level level = Level::automatic;
};

struct Counters {
  Meter joules;
  double power_cap_seconds = 0;
  double sw_thermal_seconds = 0;
  double hw_thermal_seconds = 0;
  double power_brake_seconds = 0;
  /// When they last started from zero.
  double since = 0;
};

struct Gpu {
  std::size_t spec_index = 0;
  Settings settings;
  /// What `s` in amdgpu's `pp_od_clk_voltage` has prepared for `c`. It outlives a change of level.
  std::optional<ClockRange> staged;
  /// What the driver counts, which faults can falsify.
  Counters counters;
  Meter busy_seconds;
  Meter sensed_joules;
  Activity sensed_totals;
  /// What really happened.
  Meter joules;
  /// The integral of `activity` since the node's start.
  Activity activity_totals;
  double celsius = 0;
  /// When it last had work.
  std::optional<double> worked_at;
  /// The row that a replay has come to. Until `work` starts, that is the first.
  std::optional<LoggedRow> logged;
  std::uint64_t corrected_errors = 0;
  std::uint64_t uncorrected_errors = 0;

  const Spec& spec() const { return specs()[spec_index]; }
  unsigned memory_mhz() const { return settings.memory_lock_mhz.value_or(spec().memory_mhz); }
};

enum class Setting : std::uint8_t { lock, memory_lock, power_limit, persistence, level, vboost };

struct Change {
  unsigned gpu = 0;
  Setting setting = Setting::lock;
  /// The upper clock, watts, a number, a truth value or a `Level`. None releases a lock.
  std::optional<double> value;
  unsigned min_mhz = 0;
  double seconds = 0;
};

/// What NVML delivers to an event set.
struct Notice {
  enum Type : std::uint64_t { corrected_error = 0x1, uncorrected_error = 0x2, xid = 0x8 };
  std::uint64_t serial = 0;
  unsigned gpu = 0;
  Type type = xid;
  std::uint64_t data = 0;
};

struct Node {
  Driver driver;
  /// The inode of the simulator's PID namespace, which stands for the host's.
  std::uint64_t pid_namespace = 0;
  double now = 0;
  FixedVector<Gpu, max_gpus> gpus;
  /// More GPUs on the bus, which the vendor's driver has not taken: the name of each one's driver, or "none".
  FixedVector<Name, 4> unclaimed;
  FixedVector<Client, 64> clients;
  /// The lasting events that are in force.
  FixedVector<Event, 32> conditions;
  FixedVector<Notice, 64> notices;
  FixedVector<Change, 128> changes;
  FixedVector<PastLevel, 1024> past_levels;

  unsigned gpu_count() const { return static_cast<unsigned>(gpus.size()); }
  GpuSet all_gpus() const { return GpuSet::first(gpus.size()); }
  unsigned mig_instances(unsigned gpu) const { return gpus[gpu].spec().mig ? driver.mig_instances : 0; }
  std::uint64_t last_notice() const { return notices.empty() ? 0 : notices[notices.size() - 1].serial; }

  const Event* condition(EventKind kind, unsigned gpu) const {
    const auto* found = std::ranges::find_if(
        conditions, [&](const Event& event) { return event.kind == kind && event.gpus.has(gpu); });
    return found == conditions.end() ? nullptr : found;
  }
};
static_assert(std::is_trivially_destructible_v<Node>, "it lives in a mapped file, and may own nothing");

}  // namespace gputare::sim
