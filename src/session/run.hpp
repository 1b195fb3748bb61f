#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/model/summary.hpp"
#include "session/config/options.hpp"
#include "session/suite/suite.hpp"
#include "session/target.hpp"
#include "session/workload/workload.hpp"

namespace gputare {

struct RunResult {
  Summary summary;
  /// The signal to end by, once the summary is out. It is the signal that ended CMD, or one that came before
  /// or after CMD.
  std::optional<int> signal;
  /// A signal told gputare to end while CMD ran, whatever CMD did about it.
  bool was_told_to_end = false;
  /// The last 2 KiB of CMD's output as raw bytes, if the output was hidden or searched.
  std::string output_tail;
};

struct RunPlan {
  /// The command as the record shows it.
  std::vector<std::string> command;
  MakeTarget make_target;
  MakeWorkload make_workload;
  /// If set, it gets each of the record's events.
  std::function<void(const Event&)> on_event;
  /// The Slurm job that the run covers.
  std::optional<std::string> job_id;
  /// CMD's output is kept from the user's streams, as in an experiment.
  bool hides_output = false;
  /// With --suite, only these cases are run. If it is empty, all are.
  std::vector<std::string> only_cases;
  /// With --suite, the command as a suite. It outlives the run, since it learns from each how to choose
  /// cases.
  Suite* suite = nullptr;
  /// The runs whose cases this one repeats.
  std::vector<EarlierAttempt> earlier_attempts;
  /// The terminal's title may show how the run is going.
  bool sets_title = false;
};

/// Supervises a run: it takes the lease, waits at the gate, locks, runs CMD, restores and judges. With
/// --retries it tries again while the run is contaminated. With --suite too, it repeats only the cases that
/// are not clean, and the summary is of all the attempts.
RunResult supervise(const Options& options, const RunPlan& plan);

/// Supervises one attempt, with a supervisor that may outlive the attempt.
RunResult supervise_once(Supervisor& supervisor, const Options& options, const RunPlan& plan);

/// The summary of a run that could not begin.
Summary summary_of_failure(const Error& error);

}  // namespace gputare
