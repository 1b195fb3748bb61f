#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "node/lease/lease.hpp"
#include "record/model/event.hpp"
#include "session/config/options.hpp"

namespace gputare {

/// Fills in the header's sibling group, if this process is one of several tasks of a Slurm step.
void note_siblings(RunStarted& header, const Options& options);

/// Returns the warnings for a run that watches only this node of a larger Slurm job.
std::vector<Error> job_warnings();

/// Coordinates the runs that are tasks of one Slurm step on a node. The first run to lease a shared GPU
/// gates, locks and samples it until the last run's CMD has ended. The other runs rely on that one, and take
/// its verdict. They agree through their tickets, since a task may be unable to open the other tasks' GPUs.
class Siblings {
 public:
  explicit Siblings(Lease& lease) : lease_(lease) {}

  /// Relies on the siblings that are watching any of these GPUs. Call it after each reading of the queue.
  void join(const std::vector<std::string>& gpus);
  [[nodiscard]] bool is_delegated(const std::string& gpu) const { return watchers_.contains(gpu); }
  [[nodiscard]] bool is_relied_on(const std::string& run_id) const { return followed_.contains(run_id); }
  [[nodiscard]] bool is_sibling(const SeenTicket& other) const;
  [[nodiscard]] std::vector<std::string> delegated() const;

  /// Announces that this run is watching. Returns true while some of this node's tasks have not shown up.
  bool open_to_others();
  /// Announces that this run's CMD has succeeded. Returns true while a sibling that relies on this run is
  /// still running its CMD.
  bool is_needed();
  /// Announces that this run's watch ends, whether or not a sibling needs it.
  void close();

  /// Whether this run's CMD succeeded, and a sibling that it relies on has yet to give its verdict. A failed
  /// run does not wait, since the sibling's CMD may be waiting for the failed one.
  [[nodiscard]] bool awaits_verdicts() const;
  [[nodiscard]] std::vector<SiblingJudged> verdicts() const;
  void give_verdict(std::optional<Verdict> verdict);

 private:
  [[nodiscard]] std::map<std::string, std::string> find_watchers(const std::vector<std::string>& gpus) const;
  bool has_dependants(Stage our_stage);
  void announce(Stage stage);

  Lease& lease_;
  /// The run id of the sibling that watches each GPU, by UUID.
  std::map<std::string, std::string> watchers_;
  std::map<std::string, FollowedTicket> followed_;
  std::set<std::string> seen_;
  bool succeeded_ = false;
  bool watched_to_the_end_ = false;
};

}  // namespace gputare
