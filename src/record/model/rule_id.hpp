#pragma once

#include <array>
#include <cstddef>

#include "base/names.hpp"

namespace gputare {

enum class Rule {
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

constexpr auto names(Rule /*tag*/) {
  return std::to_array<Named<Rule>>({
      {Rule::foreign_process, "foreign-process"},
      {Rule::clock_off_lock, "clock-off-lock"},
      {Rule::slow_clock, "slow-clock"},
      {Rule::throttled, "throttled"},
      {Rule::device_error, "device-error"},
      {Rule::setting_changed, "setting-changed"},
      {Rule::host_starved, "host-starved"},
      {Rule::unwatched_gpu, "unwatched-gpu"},
      {Rule::unknown_process, "unknown-process"},
      {Rule::telemetry_gap, "telemetry-gap"},
      {Rule::not_logged, "not-logged"},
      {Rule::sibling, "sibling"},
      {Rule::unfinished_work, "unfinished-work"},
      {Rule::power_capped, "power-capped"},
      {Rule::clock_moved, "clock-moved"},
      {Rule::gpu_unused, "gpu-unused"},
      {Rule::lock_unverified, "lock-unverified"},
      {Rule::presumed_ours, "presumed-ours"},
      {Rule::unsupported, "unsupported"},
      {Rule::straggler, "straggler"},
      {Rule::host_busy, "host-busy"},
      {Rule::display_active, "display-active"},
      {Rule::unusual_setting, "unusual-setting"},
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
