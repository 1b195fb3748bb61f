#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/summary.hpp"
#include "session/config/options.hpp"

// An experiment is many runs that answer one question. These types hold its facts, both while it goes on and
// when its folder is read again. Every answer is a pure function of them.

namespace gputare {

// Every run has these two figures of its own, beside the benchmark's metrics. They have their keys in the
// summary for names.
constexpr std::string_view wall_time = "duration_seconds";
constexpr std::string_view gpu_energy = "energy_joules";
/// The metric that gputare adds to a serving benchmark's own.
constexpr std::string_view energy_of_a_token = "joules_per_token";

/// The index's first line.
struct ExperimentPlan {
  static constexpr int current_format = 1;

  /// The subcommand: "compare" or "sweep".
  std::string kind;
  std::vector<std::vector<std::string>> commands;
  /// The flags that the answer depends on, beyond each record's own policy.
  std::vector<TypedFlag> options;

  // `Series` fills in the rest.
  int format = current_format;
  std::string gputare_version;
  std::string id;
  Seconds unix_time{0};
};

/// A run's place in the experiment.
struct RunPlace {
  /// Which of the plan's commands it is.
  int command = 0;
  /// The side or the point, such as "a" or "1410MHz". It is part of the record's name.
  std::string label;
  /// Rounds count from 1. A round that repeats a dropped one has a number of its own.
  int round = 0;
  bool warmup = false;
  /// Whether the run was asked for only some cases. Without --suite it has all of them even so.
  bool only_some_cases = false;
};

struct ExperimentRun {
  RunPlace place;
  /// The record's name within the folder. Its path is in the summary.
  std::string record;
  bool dropped = false;
  Summary summary;
  /// The run's locks, which are filled in only when a folder is read again. A summary has no GPUs, and so no
  /// settings, if its judged part is unknown.
  std::vector<AppliedLock> locks;
};

/// Why an experiment ended before it was done.
struct Halt {
  Outcome outcome = Outcome::error;
  int exit_code = exit_code::error;
  Error error;
  /// The signal to end by, once the result is out.
  std::optional<int> signal;
  /// The end of a command's hidden output, which may say why. It is not stored.
  std::string output;
};

template <class T = void>
using OrHalt = tl::expected<T, Halt>;

/// The index's last line.
struct ExperimentEnd {
  std::optional<Halt> halt;
  /// Set if a setting was left changed. Its next step is the command that restores it.
  std::optional<Error> restore_error;
};

struct Experiment {
  Path folder;
  ExperimentPlan plan;
  /// The runs, in the order in which they ran.
  std::vector<ExperimentRun> runs;
  /// This is empty while the experiment goes on, or if gputare was killed.
  std::optional<ExperimentEnd> end;
};

/// Why an experiment must end at this run. Gives nothing if the command succeeded and the run has a verdict.
std::optional<Halt> halt_at(const Summary& run);

/// Whether the benchmark itself says that this case has failed.
bool is_failed_case(const Metric& metric);

/// Whether the command ran to its end, and its exit code stands for cases that have failed. Its other cases
/// can then be used.
bool has_failed_by_its_cases(const Summary& run);

/// What overrides the experiment's own answer: a failed restore (93), else its halt.
std::optional<Halt> failure_of(const Experiment& experiment);

/// The value of one of the plan's options.
std::optional<std::string> stored_option(const ExperimentPlan& plan, std::string_view name);

/// A command as it was typed: the line of `sh -c LINE`, or else its words.
std::string command_text(const std::vector<std::string>& words);

/// The plan as it is stored and shown, with the secrets in its commands masked.
ExperimentPlan without_secrets(ExperimentPlan plan);

}  // namespace gputare
