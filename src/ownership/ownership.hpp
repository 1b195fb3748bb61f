#pragma once

#include <optional>
#include <span>
#include <string>

#include "model/event.hpp"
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

/// What tells this run's processes from others, on one node. Outside a run, as in `wait`, it has no id.
struct RunIdentity {
  std::string run_id;
  ProcessId lead;
  /// Nothing until CMD has started.
  std::optional<ProcessId> command;
  /// Elsewhere `lead`, `command` and the user's `pid:N` are numbers of unrelated processes.
  bool on_lead_node = true;
  /// When CMD started, as this node's processes count their start.
  std::optional<std::uint64_t> start_ticks;
  std::optional<SlurmStep> lead_step;
  /// A job of ours that the lead may be outside of.
  std::optional<std::string> job_id;
};

/// The run as one of its nodes sees it, before CMD starts.
RunIdentity identity_on(const std::string& node, const RunStarted& run);

/// The GPU drives a display, or has a process that only draws.
bool has_desktop(bool display_active, std::span<const GpuProcess> processes);

/// `run` may be null. `beside_desktop` is `has_desktop` of its GPU.
Owner owner_of(const GpuProcess& process, const Policy& policy, const RunIdentity* run, bool beside_desktop);

}  // namespace gputare
