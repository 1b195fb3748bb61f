#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/model/summary.hpp"
#include "session/config/options.hpp"
#include "session/target.hpp"
#include "session/workload/workload.hpp"

namespace gputare {

struct RunResult {
  Summary summary;
  /// The signal to end by, once the summary is out: the one that ended CMD, or that came before or after it.
  std::optional<int> signal;
  /// A signal told us to end while CMD ran, whatever became of it.
  bool was_told_to_end = false;
  /// Where CMD's output was hidden or searched: its last 2 KiB, as raw bytes.
  std::string output_tail;
};

struct RunPlan {
  /// For the record.
  std::vector<std::string> command;
  MakeTarget make_target;
  MakeWorkload make_workload;
  /// If set, it gets each of the record's events.
  std::function<void(const Event&)> on_event;
  /// The Slurm job that the run covers.
  std::optional<std::string> job_id;
};

/// A supervised run: lease, gate, lock, CMD, restore, judge. With --retries, again while it is contaminated.
RunResult supervise(const Options& options, const RunPlan& plan);

/// One attempt, by a supervisor that may outlive it.
RunResult supervise_once(Supervisor& supervisor, const Options& options, const RunPlan& plan);

/// The summary of a run that could not begin.
Summary summary_of_failure(const Error& error);

}  // namespace gputare
