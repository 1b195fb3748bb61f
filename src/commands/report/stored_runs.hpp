#pragma once

#include <string>
#include <vector>

#include "output/run/exports.hpp"
#include "session/rejudge.hpp"

namespace gputare {

/// The same events, with the selection narrowed to the GPUs that a --gpus list names on each node.
EventSource with_chosen_gpus(EventSource source, std::string list);

/// The timeline of a run's last attempt or, where the attempts each ran some of a suite's cases, of them all.
class AttemptsTimeline {
 public:
  explicit AttemptsTimeline(Detail detail) : fold_(detail) {}

  void observe(const Event& event);
  Timeline finish(const Summary& summary) &&;

 private:
  TimelineFold fold_;
  bool has_begun_ = false;
  std::vector<RunStarted> later_;
};

/// A stored record's summary and timeline, from one reading. For a suite they cover its earlier attempts too.
Result<output::JudgedRun> judge_with_timeline(const RunInput& input, const Flags& flags, ResultFiles files,
                                              Detail detail, const OnEvent& on_event = nullptr);

/// Removes the runs that are part of another, as an earlier attempt at its suite.
void drop_earlier_attempts(std::vector<output::JudgedRun>& runs);

/// Merges the runs of one step's sibling tasks into one.
std::vector<output::JudgedRun> merge_sibling_runs(std::vector<output::JudgedRun> runs);

/// Whether `run` is that record's run, or was merged from it.
bool is_of_record(const output::JudgedRun& run, const Path& record);

}  // namespace gputare
