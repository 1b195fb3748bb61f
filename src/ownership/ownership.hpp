#pragma once

#include <optional>
#include <span>
#include <string>

#include "model/policy.hpp"
#include "model/process.hpp"

namespace gputare {

enum class Owner {
  ours,     // part of the benchmark: CMD, its descendants, or --own
  ignored,  // --ignore
  desktop,  // draws the screen, and is not busy
  foreign,  // known, and none of the above
  unknown,
};

/// What tells this run's processes from others.
struct RunIdentity {
  std::string run_id;
  ProcessId lead;
  /// Nothing until CMD has started.
  std::optional<ProcessId> command;
};

/// The GPU drives a display, or has a process that only draws.
bool has_desktop(bool display_active, std::span<const GpuProcess> processes);

/// `run` is null outside a run, as in `wait`. `beside_desktop` is `has_desktop` of its GPU.
Owner owner_of(const GpuProcess& process, const Policy& policy, const RunIdentity* run, bool beside_desktop);

}  // namespace gputare
