#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/names.hpp"
#include "base/result.hpp"
#include "record/model/gpu.hpp"
#include "record/model/health.hpp"
#include "record/model/load.hpp"
#include "record/model/lock.hpp"
#include "record/model/metric.hpp"
#include "record/model/outcome.hpp"
#include "record/model/policy.hpp"
#include "record/model/process.hpp"
#include "record/model/sample.hpp"
#include "record/model/telemetry_fields.hpp"
#include "record/model/validation.hpp"

// The lines of a record. A run that goes well writes, in this order:
//
//   run, hello, selection, gate, locked?,
//   watch, {settings, processes, sample} of each GPU, host,     <- before CMD starts
//   command-started, (sample | processes | settings | fault | host | mark ...)*, command-ended,
//   watch, {settings, processes, sample} of each GPU, host,     <- after CMD has ended
//   released?, end
//
// Events of one GPU are in order of time; events of different sources need not be. A GPU's `processes`
// and `settings` come ahead of the sample of the same tick and carry the same time.

namespace gputare {

/// A vendor tool's log, which a record was made from. It has no CMD, no gate and no process lists, and CMD's
/// time is that from its first row to its last.
struct LogSource {
  /// "nvidia-smi", "nvidia-smi dmon", "dcgmi dmon" or "amd-smi".
  std::string tool;
  /// If the log has no times, its rows are taken to lie one interval apart.
  bool has_times = true;
  /// The log has columns for only some throttle reasons, such as dmon's two.
  bool has_some_reasons = false;
};

/// The frameworks whose cases --suite can follow.
enum class SuiteKind { google_benchmark, nvbench };

constexpr auto names(SuiteKind /*tag*/) {
  return std::to_array<Named<SuiteKind>>(
      {{SuiteKind::google_benchmark, "google-benchmark"}, {SuiteKind::nvbench, "nvbench"}});
}

struct EarlierAttempt {
  std::string run_id;
  /// The name of its record, without the folder.
  std::string record;
};

/// The user's own keys and values, from --label.
using Labels = std::map<std::string, std::string>;

struct RunStarted {
  static constexpr std::string_view tag = "run";
  static constexpr int current_format = 1;

  int format = current_format;
  std::string gputare_version;
  std::string run_id;
  /// CMD's words, with their secrets masked.
  std::vector<std::string> command;
  std::string directory;
  /// The value of --commit, or else the commit that is checked out in `directory`.
  std::optional<std::string> git_commit;
  /// The wall clock at this event's time.
  Seconds unix_time{0};
  ProcessId supervisor;
  /// The supervisor's ancestors. One that holds a GPU context has called gputare, and is part of the
  /// benchmark.
  std::vector<ProcessId> callers;
  /// The node on which `supervisor`, and CMD's PID, mean something.
  std::optional<std::string> supervisor_node;
  /// The supervisor's own place in Slurm.
  std::optional<SlurmStep> supervisor_step;
  /// The job that CMD starts its steps in, for a supervisor that may be outside it (--slurm, --slurm-job).
  std::optional<std::string> job_id;
  /// $SLURM_JOB_ID, which a shell from salloc has too, though it is in no step.
  std::optional<std::string> caller_job_id;
  Policy policy;
  /// The cluster, job and step. It is the same for all tasks of one Slurm step that are each a run.
  std::optional<std::string> sibling_group;
  /// How many tasks that step has, this one included.
  std::optional<int> sibling_count;
  /// This task's rank among them.
  std::optional<int> sibling_rank;
  /// The absolute paths of this task's --summary and exports, by which tasks find out that they share a file.
  std::optional<std::vector<std::string>> sibling_outputs;
  std::optional<LogSource> log;
  /// The value of --suite. It is text, so that a record of a framework that a later version adds still opens.
  std::optional<std::string> suite;
  /// If this run repeats some of a suite's cases, the runs that have the others, oldest first.
  std::optional<std::vector<EarlierAttempt>> earlier_attempts;
  std::optional<Labels> labels;
};

struct DriverInfo {
  Vendor vendor = Vendor::nvidia;
  std::optional<std::string> version;
  /// The host has this vendor's driver. With `error` set, it is there but broken.
  bool installed = false;
  std::optional<Error> error;
  /// The PCI addresses of this vendor's GPUs that no driver has taken, as after a failed probe.
  std::vector<std::string> unbound_gpus;
};

struct Hello {
  static constexpr std::string_view tag = "hello";

  std::vector<DriverInfo> drivers;
  std::vector<GpuInfo> gpus;
  /// We read the host's /proc, so process lists are complete and host PIDs can be resolved.
  bool sees_host_pids = false;
  /// The host's name. The node's name may differ, since that is Slurm's where there is one.
  std::optional<std::string> host_name;
  /// Added to this node's boot clock, it gives the record's time. Events' times have had it added.
  std::optional<Seconds> clock_offset;
};

/// Whether a driver's version string bears the simulator's mark.
bool is_simulated(const Hello& hello);

struct Selected {
  static constexpr std::string_view tag = "selection";

  std::vector<std::string> gpus;
  /// The user listed the GPUs with --gpus, so all are judged, whether they are used or not.
  bool named = false;
};

/// GPUs that CMD could see, but that a sibling task watches.
struct Delegated {
  static constexpr std::string_view tag = "delegated";

  std::vector<std::string> gpus;
};

/// The verdict of the sibling task that watched these GPUs. This event comes after CMD's end.
struct SiblingJudged {
  static constexpr std::string_view tag = "sibling-judged";

  std::vector<std::string> gpus;
  std::string run_id;
  std::optional<Verdict> verdict;
};

struct Blocker {
  std::string gpu;
  std::string message;
  std::string next_step;
  /// The GPU's node, where one `GateEnded` covers several nodes. The message does not repeat it.
  std::optional<std::string> node;
  /// The age of the process that is in the way, where /proc tells it.
  std::optional<Seconds> age;
};

struct GateEnded {
  static constexpr std::string_view tag = "gate";

  /// --no-wait: nobody has checked the memory that was in use when CMD started.
  bool skipped = false;
  bool ready = false;
  Seconds waited{0};
  std::vector<Blocker> blockers;
  /// Checks that were left out, and why.
  std::vector<Blocker> notes;
};

struct Locked {
  static constexpr std::string_view tag = "locked";

  std::vector<AppliedLock> locks;
  /// How the locks were made. It is unset if all of them are adopted.
  std::optional<Route> route;
};

/// The run did not have the settings that it was meant to.
struct Unlocked {
  static constexpr std::string_view tag = "unlocked";

  /// The settings were refused, and --lock-optional let the run go on. If this is false, an adopted lock has
  /// ended.
  bool refused = false;
  std::optional<std::string> gpu;
  Error cause;
};

/// The agent starts sampling at this pace, or starts again, with a full snapshot of each GPU.
struct WatchStarted {
  static constexpr std::string_view tag = "watch";

  Seconds interval{0};
  Seconds list_interval{0};
};

/// From here on a GPU's samples carry profiling counters, or the reason why there are none.
struct ProfilingOpened {
  static constexpr std::string_view tag = "profiling";

  std::string gpu;
  /// "gpm" or "dcgm". It is unset if there is an error.
  std::optional<std::string> source;
  std::optional<Error> error;
};

/// A GPU's profiling counters, for showing.
struct Profiled {
  ProfilingOpened opened;
  /// Only the profiling counters of this sample are set.
  Sample values;
};

struct Sampled {
  static constexpr std::string_view tag = "sample";

  std::string gpu;
  Sample sample;
};

/// Successive samples of one GPU, packed by record/model/sample_window.hpp. The event's time is the last
/// one's.
struct SampleWindow {
  static constexpr std::string_view tag = "samples";

  std::string gpu;
  int count = 0;
  /// The microseconds from each sample to the next.
  std::string gaps;
  /// One column for each row of `telemetry_fields`. A column is empty if its reading was never asked for.
  std::array<std::string, telemetry_fields.size()> columns;

  bool operator==(const SampleWindow&) const = default;
};

/// A GPU's process list, when it differs from the last. `Sample::process_count` shows each time it was read.
struct ProcessesListed {
  static constexpr std::string_view tag = "processes";

  std::string gpu;
  std::vector<GpuProcess> processes;
  /// How many of the supervisor's descendants hold the device open. It is set where some PIDs are another
  /// namespace's.
  std::optional<int> own_device_holders;
  /// The container clients that CMD has been seen to run. They are given where some process is in a
  /// container.
  std::vector<ContainerClient> own_clients;
  /// How many of those descendants have ended and may still be listed. It is set once the driver has listed
  /// one.
  std::optional<int> own_ended_holders;
  /// At most so much of the unlisted memory is the listed processes' managed memory.
  std::optional<Bytes> managed_memory;
  /// Earlier lists were the daemon's, and for this reason this one is not.
  std::optional<Error> lost_daemon;

  bool operator==(const ProcessesListed&) const = default;
};

/// Keeps `GpuInfo::listed_by_daemon` true only for as long as it is so.
void note_source_of(const ProcessesListed& listed, GpuInfo& gpu);

/// The processes on a GPU that the run does not watch, when they change.
struct UnwatchedListed {
  static constexpr std::string_view tag = "unwatched";

  ProcessesListed list;
};

/// A GPU's settings, when they differ from the last. One that could not be read is left out.
struct SettingsRead {
  static constexpr std::string_view tag = "settings";

  std::string gpu;
  std::vector<Setting> settings;
  /// For a change: how long ago the settings were last read, and were still the old ones.
  std::optional<Seconds> since_last_read;
};

/// Something that the driver announced since the GPU was opened.
struct Fault {
  static constexpr std::string_view tag = "fault";

  std::string gpu;
  std::optional<int> xid;
  bool uncorrectable_error = false;
};

/// The host's counters, once a second and at the start of each watch.
struct HostSampled {
  static constexpr std::string_view tag = "host";

  Reading<Count> cpus;
  /// Summed over all CPUs, stolen time included.
  Reading<Seconds> cpu_busy_time;
  /// How long our cgroup's CPU quota has held its processes back.
  Reading<Seconds> cpu_throttled_time;
  Seconds suspended_time{0};
  /// How much time CMD's threads have lost to other processes, to the hypervisor and to a CPU quota. Each is
  /// unset where the kernel does not tell.
  std::optional<Seconds> lost_to_others;
  std::optional<Seconds> lost_to_steal;
  std::optional<Seconds> lost_to_quota;
};

/// Something kept readings from the record: a hung call, a full queue, the agent's death.
struct Trouble {
  static constexpr std::string_view tag = "trouble";

  std::optional<std::string> gpu;
  std::string message;
};

struct CommandStarted {
  static constexpr std::string_view tag = "command-started";

  ProcessId process;
};

enum class PhaseEdge { open, close };

constexpr auto names(PhaseEdge /*tag*/) {
  return std::to_array<Named<PhaseEdge>>({{PhaseEdge::open, "open"}, {PhaseEdge::close, "close"}});
}

struct Marked {
  static constexpr std::string_view tag = "mark";

  /// The phase that starts. A mark without one ends the current phase.
  std::optional<std::string> phase;
  /// The mark starts a new attempt at the phase, whose earlier stretches no longer count.
  std::optional<bool> is_again;
  /// The mark opens or closes its phase, and leaves all others as they are.
  std::optional<PhaseEdge> edge;
};

struct CommandEnded {
  static constexpr std::string_view tag = "command-ended";

  /// As a shell would give it: 128 + N after signal N.
  int exit_code = 0;
  std::optional<int> signal;
  bool passed_time_limit = false;
  /// The CPU time of CMD and of the descendants that have been waited for.
  Seconds cpu_time{0};
  /// The part of `cpu_time` that was spent in the kernel.
  std::optional<Seconds> system_time;
};

/// After CMD's end, memory above the opening level stayed in use, although no process was listed. This is
/// checked only where the driver gives no sizes.
struct Lingered {
  static constexpr std::string_view tag = "lingered";

  std::string gpu;
  Bytes memory{0};
  Seconds lasted{0};
};

struct Released {
  static constexpr std::string_view tag = "released";

  /// Set if a setting could not be put back; its next step is the command that mends it.
  std::optional<Error> error;
};

/// The last line. A record without one is incomplete.
struct RunEnded {
  static constexpr std::string_view tag = "end";

  /// Why CMD was never started, unless it was the gate.
  std::optional<Error> error;
  /// With `error`: CMD could not be executed (126) or found (127), or signal N ended the wait (128 + N).
  std::optional<int> exit_code;
  /// Whether tracked files differ from the header's commit. It is unset where git was not asked, or did not
  /// answer.
  std::optional<bool> dirty;
};

using EventVariant =
    std::variant<RunStarted, Hello, Selected, GateEnded, Locked, Unlocked, WatchStarted, Sampled,
                 SampleWindow, Delegated, SiblingJudged, ProcessesListed, SettingsRead, Fault, HostSampled,
                 Trouble, CommandStarted, Marked, CommandEnded, Lingered, Released, RunEnded, LoadOpened,
                 LoadApplied, ProfilingOpened, ValidationPlanned, StepOrdered, TrialEnded, ValidationStopped,
                 MetricsRead, WindowRead, HealthRead, UnwatchedListed>;

struct Event {
  /// Use it as the variant that it is. Its special members are defined in event.cpp, since every file that
  /// copies or destroys an event would otherwise compile hundreds of functions for that.
  struct Body : EventVariant {
    using EventVariant::EventVariant;
    Body();
    Body(const Body& other);
    Body(Body&& other) noexcept;
    Body& operator=(const Body& other);
    Body& operator=(Body&& other) noexcept;
    ~Body();
  };

  Time time;
  /// The node that the event is about. It is empty for the run as a whole (run, gate, command-*, mark, end).
  std::string node;
  Body body;
};

/// Gets each of a run's events once.
using OnEvent = std::function<void(const Event&)>;

/// Streams the events of a record or a log, from the first, each time that it is called.
using EventSource = std::function<Result<>(const OnEvent&)>;

}  // namespace gputare
