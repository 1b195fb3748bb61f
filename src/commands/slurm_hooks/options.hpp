#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>

#include "base/names.hpp"
#include "base/time.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// What a Slurm hook can find wrong, the gravest first.
enum class HookCondition { restore_failed, timeout, error, leftovers, busy, locked };

constexpr auto names(HookCondition /*tag*/) {
  return std::to_array<Named<HookCondition>>({{HookCondition::restore_failed, "restore-failed"},
                                              {HookCondition::timeout, "timeout"},
                                              {HookCondition::error, "error"},
                                              {HookCondition::leftovers, "leftovers"},
                                              {HookCondition::busy, "busy"},
                                              {HookCondition::locked, "locked"}});
}

/// Slurm's number for a GPU is its place in a list, and its variables do not say how that is sorted.
enum class GpuOrder { index, minor, kfd };

constexpr auto names(GpuOrder /*tag*/) {
  return std::to_array<Named<GpuOrder>>(
      {{GpuOrder::index, "index"}, {GpuOrder::minor, "minor"}, {GpuOrder::kfd, "kfd"}});
}

struct HookOptions : Options {
  std::set<HookCondition> drain_on;
  bool kill = false;
  /// A `GpuOrder`'s name, or Slurm's list itself, written as for --gpus.
  std::optional<std::string> gpu_numbers;
  /// A timeout that somebody gave holds whatever happens. The default ones do not count the driver's start.
  std::optional<Seconds> prolog_timeout;
  std::optional<Seconds> epilog_timeout;

  bool syslog = false;
  std::optional<std::string> log_file;
  std::optional<std::string> dcgm_exporter_dir;
  std::optional<std::string> amd_exporter_dir;
  std::optional<std::string> jobstats_dir;
};

}  // namespace gputare
