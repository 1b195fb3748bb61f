#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "record/model/event.hpp"
#include "record/model/outcome.hpp"

namespace gputare {

/// One disturbance that a rule saw on one GPU, or on a node.
struct Finding {
  RuleId rule = RuleId::telemetry_gap;
  Effect effect = Effect::note;
  std::string node;
  /// The GPU's UUID. It is unset if the finding is about the node or the whole run.
  std::optional<std::string> gpu;
  /// Tells this rule's findings apart, and is the same for the same trouble on another GPU.
  std::string cause;
  /// The times that enclose the trouble, counted from CMD's start.
  Seconds start{0};
  Seconds end{0};
  std::string message;
  std::string next_step;
  /// Set where the compute units' clock fell below its lock, or heat slowed it.
  std::optional<SagCause> sag;
};

enum class EnergyMethod { counter, integrated_power };

constexpr auto names(EnergyMethod /*tag*/) {
  return std::to_array<Named<EnergyMethod>>(
      {{EnergyMethod::counter, "counter"}, {EnergyMethod::integrated_power, "integrated-power"}});
}

struct Energy {
  std::optional<Joules> amount;
  /// This is set together with `amount`.
  std::optional<EnergyMethod> method;
  /// Why there is no amount, or what is doubtful about it.
  std::optional<std::string> remark;
  /// The result of each method, where it covers the time. `amount` is one of them.
  std::optional<Joules> counted;
  std::optional<Joules> integrated;
};

/// A stretch of a run, counted from CMD's start.
struct Stretch {
  Seconds start{0};
  Seconds end{0};
};

/// The conditions during a phase, over all judged GPUs. Each is unset where no reading tells it.
struct PhaseConditions {
  /// The clocks are those of the busy time, where there is any.
  std::optional<Megahertz> clock_mean;
  std::optional<Megahertz> clock_min;
  std::optional<Ratio> busy_mean;
  /// The share of the time in which the power limit held a clock down.
  std::optional<Ratio> power_capped;
  /// The mean power of one GPU.
  std::optional<Watts> power_mean;
  std::optional<Celsius> temperature_peak;
  std::optional<Bytes> memory_peak;
};

/// All the time that was marked with one name. A case of a suite is a phase with a metric of the same name.
struct Phase {
  std::string name;
  std::vector<Stretch> stretches;
  Seconds duration{0};
  /// The energy of the judged GPUs together.
  Energy energy;
  PhaseConditions conditions;
  Verdict verdict = Verdict::inconclusive;
  /// The findings that reach into the phase, gravest first. Notes about the whole run are left out.
  std::vector<Finding> findings;
  /// How often --suite ran this case, or `mark --again` began it. All else is of the last attempt.
  int attempts = 1;
};

/// The conditions on one judged GPU while CMD ran.
struct GpuSummary {
  std::string node;
  GpuInfo info;
  /// The version of its driver.
  std::optional<std::string> driver;
  /// The power limit that was in force, whoever had set it.
  std::optional<Watts> power_limit;

  /// The clock from --lock-clocks or --expect-clocks. On AMD it is only a ceiling.
  std::optional<Megahertz> lock;
  /// What gputare had set, and whether that was before the run.
  GpuSettings settings;
  bool settings_adopted = false;
  /// The clocks are those of the busy samples, where there are any.
  std::optional<Megahertz> clock_median;
  std::optional<Megahertz> clock_min;
  std::optional<Megahertz> clock_max;
  std::optional<Ratio> busy_mean;
  Seconds busy_time{0};
  std::optional<Watts> power_mean;
  std::optional<Celsius> temperature_peak;
  std::optional<Bytes> memory_peak;
  Energy energy;
  /// Xids that blame a program, not the GPU.
  std::vector<int> application_xids;
  /// The means of the profiling counters, with --profiling.
  std::optional<Profiled> profile;

  long samples = 0;
  /// What watching cost: the time that those samples spent in the driver.
  std::optional<Seconds> driver_time;
};

/// A GPU's median busy clock, beside that of the run's other GPUs of its model.
struct ClockRank {
  std::string node;
  std::string gpu;
  Megahertz clock{0};
  Megahertz twins_clock{0};
};

/// A GPU that a sibling task watched.
struct Delegation {
  std::string node;
  std::string gpu;
  /// The run id of that task. It is empty if the task was not heard from.
  std::string run_id;
  std::optional<Verdict> verdict;
};

/// What it takes to merge the summaries of one step's tasks.
struct Kinship {
  std::string group;
  std::optional<int> count;
  std::optional<int> rank;
  /// When the task began, as a Unix time.
  Seconds began{0};
  /// The node and the UUID of each GPU that the task watched, judged or not.
  std::set<std::pair<std::string, std::string>> watched;
  Policy policy;
};

struct NodeError {
  std::string node;
  Error error;
};

/// What a log tells of its judged GPUs, and what it cannot.
struct LogSummary {
  LogSource source;
  Seconds interval{0};
  std::vector<std::string> seen;
  std::vector<std::string> unseen;
};

/// Which code was measured and when, by which `history` gives a run its place.
struct Provenance {
  std::optional<std::string> commit;
  /// Whether tracked files differed from the commit.
  std::optional<bool> dirty;
  /// When gputare began, as a Unix time. A log may have no dates.
  std::optional<Seconds> start;
  Labels labels;
};

/// All that is known of a run once it is over: a pure function of its record and a policy.
struct Summary {
  Outcome outcome = Outcome::error;
  int exit_code = exit_code::error;
  /// There is no verdict if CMD never ran.
  std::optional<Verdict> verdict;
  /// The exit code by the verdict and --fail-on alone. A missing verdict counts as inconclusive.
  int verdict_exit_code = exit_code::inconclusive;

  /// Why CMD was never started, unless it was the gate.
  std::optional<Error> error;
  /// A setting was left changed. The next step is the command that mends it.
  std::optional<Error> restore_error;
  /// The restore error of each node. `restore_error` is the first of them.
  std::vector<NodeError> restore_errors;
  std::optional<GateEnded> gate;

  std::string run_id;
  std::vector<std::string> command;
  Provenance provenance;
  std::optional<int> command_exit_code;
  std::optional<int> command_signal;
  /// The length of the judged part, which the energy and the conditions also refer to.
  std::optional<Seconds> duration;
  /// The length of CMD's whole lifetime.
  std::optional<Seconds> command_duration;
  std::optional<Seconds> cpu_time;
  std::optional<Seconds> system_time;
  /// This is empty unless only a part was judged.
  std::vector<Stretch> judged_part;
  /// This is set where --window took the part from a serving result.
  std::optional<WindowRead> window;
  /// The phases are in the order of their first marks.
  std::vector<Phase> phases;
  std::vector<Metric> metrics;

  bool simulated = false;
  /// The record has its last line.
  bool complete = false;
  /// The record's path, which the caller fills in.
  std::string record;
  /// The records of the contaminated attempts before this one (--retries), which the caller fills in too.
  std::vector<std::string> earlier_records;
  /// The paths of all the records, where this summary merges those of sibling tasks.
  std::vector<std::string> merged_records;
  std::optional<Kinship> kinship;
  std::vector<Delegation> delegated;

  std::vector<std::string> nodes;
  /// Every GPU of every node, judged or not, so that a blocker's UUID can be named.
  std::map<std::string, std::vector<GpuInfo>> known_gpus;
  std::vector<GpuSummary> gpus;
  /// The GPU whose clock lies furthest below that of the others of its model.
  std::optional<ClockRank> slowest;
  /// The energy of the judged GPUs together.
  Energy energy;
  std::optional<Seconds> driver_time;
  /// Rules whose effect the user changed.
  std::map<RuleId, Effect> changed_rules;
  /// The gravest finding comes first.
  std::vector<Finding> findings;
  std::optional<LogSummary> log;
};

}  // namespace gputare
