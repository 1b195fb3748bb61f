#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/model/event.hpp"
#include "record/model/gpu.hpp"
#include "record/model/policy.hpp"
#include "record/model/process.hpp"

namespace gputare {

enum class Owner {
  ours,     // part of the benchmark: CMD, its descendants, tasks and steps, or --own
  ignored,  // --ignore, or an MPS server whose clients are listed
  desktop,  // draws the screen, and is not busy
  foreign,  // known, and none of the above
  unknown,
};

/// The facts that tell this run's processes from others, on one node. Outside a run, as in `wait`, it has no
/// id.
struct RunIdentity {
  std::string run_id;
  ProcessId supervisor;
  /// CMD's process, once it has started.
  std::optional<ProcessId> command;
  /// On any other node, `supervisor` and `command` are the numbers of unrelated processes.
  bool on_supervisor_node = true;
  /// When CMD started, as this node's processes count their start.
  std::optional<std::uint64_t> start_ticks;
  std::optional<SlurmStep> supervisor_step;
  /// A job of ours that the supervisor may be outside of.
  std::optional<std::string> job_id;
  /// The supervisor's ancestors, which wait for it and so cannot be waited for. Their other children are
  /// foreign.
  std::vector<ProcessId> callers;
  /// The callers will do the work themselves, as after `wait` and `start`, so the gate lets them be busy
  /// already.
  bool callers_work = false;

  /// Whether CMD had started by this time.
  [[nodiscard]] bool began_before(std::uint64_t ticks) const { return start_ticks && ticks >= *start_ticks; }
};

/// The run as one of its nodes sees it, before CMD starts.
RunIdentity identity_on(const std::string& node, const RunStarted& run);

/// `at` is on the node's own boot clock.
void note_command_start(RunIdentity& run, ProcessId command, Seconds at);

/// Whether the process started after CMD in the supervisor's own task: the same batch script or `salloc`
/// shell.
bool joined_our_task(const ProcessFacts& facts, const RunIdentity& run);

bool is_a_caller(const GpuProcess& process, const RunIdentity& run);

/// Whether this is an init process, from which unrelated processes descend. No advice may offer a pattern for
/// it.
bool is_init_process(const GpuProcess& process);

/// A pattern for --own that matches this process and no unrelated one, as a shell word. It is never the name.
std::string pattern_for(const ProcessFacts& facts);

/// What to do about a process outside the container, which no pattern can name.
std::string advice_on_anonymous(const GpuInfo& gpu);

/// Whether the GPU drives a display, or has a process that only draws.
bool has_desktop(bool display_active, std::span<const GpuProcess> processes);

/// Whether the process is ours only through a name in --own, which another process of that user may have too.
bool is_ours_by_name_alone(const GpuProcess& process, const Policy& policy, const RunIdentity& run);

/// Decides whose a process is. `run` may be null. `beside_desktop` is what `has_desktop` says of the
/// process's GPU.
Owner owner_of(const GpuProcess& process, const Policy& policy, const RunIdentity* run, bool beside_desktop);

bool matches_any(std::span<const ProcessPattern> patterns, const GpuProcess& process);

}  // namespace gputare
