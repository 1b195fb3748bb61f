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

/// What a run that watches only this node should say about its place in a Slurm job.
std::vector<Error> job_warnings();

/// The tasks of one Slurm step on a node, each a run. A GPU that several can see is gated, locked and
/// sampled by the first to lease it, until the last one's CMD has ended. The others rely on that one, and
/// take its verdict. They agree by their tickets, since a task may be unable to open the others' GPUs.
class Siblings {
 public:
  explicit Siblings(Lease& lease) : lease_(lease) {}

  /// After each reading of the queue: relies on the siblings that are watching any of these.
  void join(const std::vector<std::string>& gpus);
  [[nodiscard]] bool is_delegated(const std::string& gpu) const { return watchers_.contains(gpu); }
  [[nodiscard]] bool is_relied_on(const std::string& run_id) const { return followed_.contains(run_id); }
  [[nodiscard]] bool is_sibling(const SeenTicket& other) const;
  [[nodiscard]] std::vector<std::string> delegated() const;

  /// We are watching. True while some of this node's tasks have not shown up.
  bool open_to_others();
  /// Our CMD has succeeded. True while a sibling's has not ended, and relies on us.
  bool is_needed();
  /// Our watch ends, needed or not.
  void close();

  /// Our CMD succeeded, and a sibling that we rely on has yet to give its verdict. After a failure we do
  /// not wait, since their CMD may be waiting for ours.
  [[nodiscard]] bool awaits_verdicts() const;
  [[nodiscard]] std::vector<SiblingJudged> verdicts() const;
  void give_verdict(std::optional<Verdict> verdict);

 private:
  [[nodiscard]] std::map<std::string, std::string> find_watchers(const std::vector<std::string>& gpus) const;
  bool has_dependants(Stage our_stage);
  void announce(Stage stage);

  Lease& lease_;
  /// By GPU, the sibling's run id.
  std::map<std::string, std::string> watchers_;
  std::map<std::string, FollowedTicket> followed_;
  std::set<std::string> seen_;
  bool succeeded_ = false;
  bool watched_to_the_end_ = false;
};

}  // namespace gputare
