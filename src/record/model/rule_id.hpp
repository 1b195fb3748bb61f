#pragma once

#include <array>
#include <cstddef>

#include "base/names.hpp"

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

}  // namespace gputare
