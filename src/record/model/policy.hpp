#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "record/model/gpu.hpp"
#include "record/model/metric.hpp"
#include "record/model/thresholds.hpp"

namespace gputare {

enum class RuleId {
  foreign_process,
  clock_off_lock,
  slow_clock,
  throttled,
  device_error,
  setting_changed,
  host_starved,
  unwatched_gpu,
  unknown_process,
  telemetry_gap,
  not_logged,
  sibling,
  unfinished_work,
  power_capped,
  clock_moved,
  gpu_unused,
  lock_unverified,
  presumed_ours,
  unsupported,
  straggler,
  host_busy,
  display_active,
  unusual_setting,
};

constexpr auto names(RuleId /*tag*/) {
  return std::to_array<Named<RuleId>>({
      {RuleId::foreign_process, "foreign-process"},
      {RuleId::clock_off_lock, "clock-off-lock"},
      {RuleId::slow_clock, "slow-clock"},
      {RuleId::throttled, "throttled"},
      {RuleId::device_error, "device-error"},
      {RuleId::setting_changed, "setting-changed"},
      {RuleId::host_starved, "host-starved"},
      {RuleId::unwatched_gpu, "unwatched-gpu"},
      {RuleId::unknown_process, "unknown-process"},
      {RuleId::telemetry_gap, "telemetry-gap"},
      {RuleId::not_logged, "not-logged"},
      {RuleId::sibling, "sibling"},
      {RuleId::unfinished_work, "unfinished-work"},
      {RuleId::power_capped, "power-capped"},
      {RuleId::clock_moved, "clock-moved"},
      {RuleId::gpu_unused, "gpu-unused"},
      {RuleId::lock_unverified, "lock-unverified"},
      {RuleId::presumed_ours, "presumed-ours"},
      {RuleId::unsupported, "unsupported"},
      {RuleId::straggler, "straggler"},
      {RuleId::host_busy, "host-busy"},
      {RuleId::display_active, "display-active"},
      {RuleId::unusual_setting, "unusual-setting"},
  });
}

/// What the driver says held a clock down.
enum class SagCause { none_given, power_limit, heat, power_brake, hardware_slowdown, sync_boost };
inline constexpr std::size_t sag_cause_count = static_cast<std::size_t>(SagCause::sync_boost) + 1;

/// What a finding does to the verdict, mildest first.
enum class Effect { off, note, inconclusive, contaminated };

constexpr auto names(Effect /*tag*/) {
  return std::to_array<Named<Effect>>({{Effect::contaminated, "contaminated"},
                                       {Effect::inconclusive, "inconclusive"},
                                       {Effect::note, "note"},
                                       {Effect::off, "off"}});
}

/// `pid:N`, `port:N`, `name:GLOB` or `container:NAME_OR_ID`: a process, with its descendants.
struct ProcessPattern {
  std::optional<int> pid;
  std::optional<std::string> name_glob;
  std::optional<std::string> container;
  /// A name matches only the processes of this user, who is given by uid or by a glob of the user name.
  std::optional<std::string> user;
  /// A port matches nothing by itself. Each process that is found to listen on it gets a pattern with its
  /// `pid`.
  std::optional<int> port;
};

/// The most memory that no allowed process explains. With neither member set, the default applies.
struct MemoryLimit {
  std::optional<Bytes> bytes;
  std::optional<Ratio> share;
};

struct GatePolicy {
  MemoryLimit max_memory;
  Ratio max_busy = percent(5);
  std::optional<Celsius> max_temperature;
  Seconds settle = 0s;
  Seconds timeout = 15min;
};

/// The mildest verdict that makes the exit status non-zero.
enum class FailOn { inconclusive, contaminated, never };

constexpr auto names(FailOn /*tag*/) {
  return std::to_array<Named<FailOn>>({{FailOn::inconclusive, "inconclusive"},
                                       {FailOn::contaminated, "contaminated"},
                                       {FailOn::never, "never"}});
}

/// Everything that decides, given the facts. It is stored in the record.
struct Policy {
  GatePolicy gate;
  std::vector<ProcessPattern> own;
  std::vector<ProcessPattern> ignore;
  /// Rules whose effect the user changed.
  std::map<RuleId, Effect> effects;
  Thresholds thresholds;
  FailOn fail_on = FailOn::inconclusive;
  /// A lock made elsewhere, to judge against.
  std::optional<Megahertz> expected_clock;
  PartWanted part;
  /// The user whom the benchmark runs as, and whose processes a name in --own means.
  std::optional<unsigned> uid;
};

/// Whether some pattern is of a container, and so may need containers' names.
bool names_containers(const Policy& policy);

/// The limit in bytes on this GPU: by default 10%, or 1 GiB on a headless NVIDIA GPU with its own
/// memory. Nothing if it would be a share of a total that is not known.
std::optional<Bytes> memory_limit(const MemoryLimit& limit, const GpuInfo& gpu, bool headless);

}  // namespace gputare
