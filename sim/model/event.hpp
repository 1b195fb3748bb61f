// What can happen to a node: the processes that use it, changes of settings, and faults.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/model/activity.hpp"
#include "sim/model/fixed.hpp"
#include "sim/model/lie.hpp"

namespace gputare::sim {

inline constexpr unsigned max_gpus = 16;

struct GpuSet {
  std::uint32_t bits = 0;

  static GpuSet first(std::size_t count) { return {(1U << count) - 1}; }
  bool has(unsigned gpu) const { return (bits >> gpu & 1U) != 0; }
  bool empty() const { return bits == 0; }
  void add(unsigned gpu) { bits |= 1U << gpu; }
  void remove(GpuSet other) { bits &= ~other.bits; }
  bool operator==(const GpuSet&) const = default;
};

using Name = FixedText<63>;

enum class ClientType : std::uint8_t { compute, graphics, both, mps };
inline constexpr std::array<std::string_view, 4> client_type_words{"compute", "graphics", "both", "mps"};

/// What a process asks of each of its GPUs.
struct Load {
  double busy = 0;
  /// From 0, an ordinary kernel, to 1, one that reaches the power limit.
  double heaviness = 0;
  /// What its kernels and copies do. Without it, they are those of a typical training job.
  std::optional<Activity> activity;
  /// The GPU that receives what it sends over NVLink, and sends what it receives.
  std::optional<unsigned> nvlink_peer;
  /// A launch: it ends by itself, this long after the launches before it.
  std::optional<double> seconds;
  bool operator==(const Load&) const = default;
};

/// A process on the GPUs: `gputare-sim work`, or a tenant.
struct Client {
  /// Unique on the node. `work` locks this byte of the PID file.
  int key = 0;
  /// In the simulator's own PID namespace.
  int pid = 0;
  Name name;
  /// The id of the event that made a tenant.
  Name id;
  GpuSet gpus;
  unsigned mig_instance = 0;
  ClientType type = ClientType::compute;
  std::uint64_t memory_bytes = 0;
  std::uint64_t managed_bytes = 0;
  Load load;
  /// When its last launch ends.
  std::optional<double> load_until;
  bool tenant = false;
  bool alive = true;
  bool hidden = false;
  bool monitor = false;
  bool from_second_thread = false;
  std::optional<double> until;
  /// In seconds of an undisturbed GPU at its top clock.
  double work_done = 0;
};

/// amdgpu's `power_dpm_force_performance_level`.
enum class Level : std::uint8_t {
  automatic,
  manual,
  determinism,
  low,
  high,
  standard,
  min_sclk,
  min_mclk,
  peak
};
inline constexpr std::array<std::string_view, 9> level_words{
    "auto",        "manual",           "perf_determinism", "low",
    "high",        "profile_standard", "profile_min_sclk", "profile_min_mclk",
    "profile_peak"};

enum class EventKind : std::uint8_t {
  tenant,
  leftover,
  phantom_busy,
  thermal,
  power_brake,
  power_cap,
  hw_slowdown,
  slow_clock,
  hot,
  enforced_limit,
  failing_memory,
  display,
  suspend,
  lost,
  reset,
  energy_drift,
  lie,
  profiler,
  remap,
  retired_pages,
  recovery,
  link,
  vbios,
  fail,
  garbage,
  hang,
  slow,
  ignore,
  crash,
  // From here on they happen once, and do not last.
  xid,
  ecc_error,
  counter_reset,
  set,
  end,
};

enum class Access : std::uint8_t { read, write, both };

/// Rows that were remapped, or pages that were retired.
struct Repairs {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  bool pending = false;
  bool failed = false;
};

/// 0 stands for the healthy value.
struct PcieLink {
  unsigned generation = 0;
  unsigned width = 0;
  unsigned top_generation = 0;
  unsigned top_width = 0;
  unsigned replays = 0;
};

/// The keys of every kind of event, as docs/reference/simulator.md lists them. Times are in seconds.
struct Event {
  EventKind kind = EventKind::end;
  Name id;
  GpuSet gpus;
  bool on_gpus_of_work = false;
  double delay = 0;
  bool after_work = false;
  std::optional<double> duration;

  Client tenant;
  std::uint64_t memory_bytes = 0;
  std::optional<double> bytes_per_second;
  double share = 1;
  std::optional<double> clock_mhz;
  double celsius = 0;
  bool hardware = false;
  bool counters_only = false;
  /// An NVML return code, an errno, an Xid or a recovery action.
  int code = 0;
  std::uint64_t count = 0;
  bool corrected = false;
  Lie lie;
  Repairs repairs;
  PcieLink link;

  /// Of call names, or of paths.
  Name pattern;
  bool in_files = false;
  Access access = Access::both;
  Name text;
  double slowness = 0;
  bool unkillable = false;

  bool unlock = false;
  std::optional<double> power_limit_watts;
  std::optional<Level> level;
  bool unlock_memory = false;
  std::optional<double> memory_mhz;
  std::optional<unsigned> vboost;

  /// Set when it begins, in seconds since the node's start.
  double since = 0;
  std::optional<double> until;
};

}  // namespace gputare::sim
