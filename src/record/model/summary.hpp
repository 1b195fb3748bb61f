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

/// What one rule saw on one GPU, or on a node, for one cause.
struct Finding {
  RuleId rule = RuleId::telemetry_gap;
  Effect effect = Effect::note;
  std::string node;
  /// Nothing if it is about the node or the whole run.
  std::optional<std::string> gpu;
  /// Tells this rule's findings apart, and is the same for the same trouble on another GPU.
  std::string cause;
  /// The first and the last sight of it, counted from CMD's start.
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
  /// Set with `amount`.
  std::optional<EnergyMethod> method;
  /// Why there is no amount, or what is doubtful about it.
  std::optional<std::string> remark;
  /// Each way's figure, where it covers the time. `amount` is one of them.
  std::optional<Joules> counted;
  std::optional<Joules> integrated;
};

/// A stretch of a run, counted from CMD's start.
struct Stretch {
  Seconds start{0};
  Seconds end{0};
};

/// All the time that was marked with one name.
struct Phase {
  std::string name;
  std::vector<Stretch> stretches;
  Seconds duration{0};
  /// Of the judged GPUs together.
  Energy energy;
};

/// The conditions on one judged GPU while CMD ran.
struct GpuSummary {
  std::string node;
  GpuInfo info;

  /// From --lock-clocks or --expect-clocks. On AMD it is only a ceiling.
  std::optional<Megahertz> lock;
  /// What gputare had set, and whether that was before the run.
  GpuSettings settings;
  bool settings_adopted = false;
  /// Of the busy samples, where there are any.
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
  /// With --profiling: the means.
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
  /// Empty if that task was not heard from.
  std::string run_id;
  std::optional<Verdict> verdict;
};

/// What it takes to merge the summaries of one step's tasks.
struct Kinship {
  std::string group;
  std::optional<int> count;
  std::optional<int> rank;
  /// On the wall clock.
  Seconds began{0};
  /// The node and the UUID of each GPU that it watched, judged or not.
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

/// All that is known of a run once it is over: a pure function of its record and a policy.
struct Summary {
  Outcome outcome = Outcome::error;
  int exit_code = exit_code::error;
  /// Nothing if CMD never ran.
  std::optional<Verdict> verdict;
  /// By the verdict and --fail-on alone; with no verdict, as for an inconclusive one.
  int verdict_exit_code = exit_code::inconclusive;

  /// Why CMD was never started, unless it was the gate.
  std::optional<Error> error;
  /// A setting was left changed. The next step is the command that mends it.
  std::optional<Error> restore_error;
  /// The same of each node; `restore_error` is the first.
  std::vector<NodeError> restore_errors;
  std::optional<GateEnded> gate;

  std::string run_id;
  std::vector<std::string> command;
  std::optional<int> command_exit_code;
  std::optional<int> command_signal;
  /// Of the judged part, as the energy and the conditions are.
  std::optional<Seconds> duration;
  /// Of all of CMD.
  std::optional<Seconds> command_duration;
  std::optional<Seconds> cpu_time;
  std::optional<Seconds> system_time;
  /// Empty unless only a part was judged.
  std::vector<Stretch> judged_part;
  /// In the order of their first marks.
  std::vector<Phase> phases;
  std::vector<Metric> metrics;

  bool simulated = false;
  /// The record has its last line.
  bool complete = false;
  /// The record's path, which the caller fills in.
  std::string record;
  /// Likewise, those of the contaminated attempts before it (--retries).
  std::vector<std::string> earlier_records;
  /// The paths of all, where it merges the records of sibling tasks.
  std::vector<std::string> merged_records;
  std::optional<Kinship> kinship;
  std::vector<Delegation> delegated;

  std::vector<std::string> nodes;
  /// Every GPU of every node, judged or not, so that a blocker's UUID can be named.
  std::map<std::string, std::vector<GpuInfo>> known_gpus;
  std::vector<GpuSummary> gpus;
  /// The one that lies furthest below its twins.
  std::optional<ClockRank> slowest;
  /// Of the judged GPUs together.
  Energy energy;
  std::optional<Seconds> driver_time;
  /// Rules whose effect the user changed.
  std::map<RuleId, Effect> changed_rules;
  /// Gravest first.
  std::vector<Finding> findings;
  std::optional<LogSummary> log;
};

}  // namespace gputare
