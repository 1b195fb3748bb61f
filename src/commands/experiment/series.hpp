#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "commands/experiment/folder.hpp"
#include "record/model/summary.hpp"
#include "session/node_target.hpp"
#include "session/suite/suite.hpp"

namespace gputare {

/// How a run treats the cases of a suite.
struct CaseChoice {
  /// With --suite, only these cases are run. If it is empty, all are.
  std::vector<std::string> only;
  /// Whether the series goes on after a command that `has_failed_by_its_cases`.
  bool may_fail = false;
};

/// Many runs under one lease, and under one lock for as long as their settings stay the same. Each passes the
/// gate again and has a whole record of its own. Call `finish` on every path.
class Series {
 public:
  /// Makes the folder (--record), and joins the queue. From here on a signal ends the series, not the
  /// process. If that folder holds an earlier result, the runs go to a default one until `finish`.
  static Result<std::unique_ptr<Series>> begin(const Options& options, ExperimentPlan plan);
  Series(Options options, ExperimentPlan plan, IndexWriter index, std::optional<Destination> destination,
         std::vector<std::unique_ptr<Suite>> suites);
  ~Series();
  Series(const Series&) = delete;
  Series& operator=(const Series&) = delete;

  /// Passes the gate and makes these settings, as a run would, and returns what was made. It runs nothing.
  OrHalt<std::vector<AppliedLock>> try_settings(const GpuSettings& settings);

  /// Makes one run, which is then the last of `experiment().runs`. It fails unless the command succeeded and
  /// was judged, and no signal has asked gputare to end. A run that failed is dropped.
  OrHalt<> run(RunPlace place, const GpuSettings& settings, const CaseChoice& cases = {});

  /// Marks the last `count` runs as not counting.
  void drop_last(std::size_t count);

  [[nodiscard]] const Experiment& experiment() const { return experiment_; }
  /// The end of the last run's output, if that was hidden.
  [[nodiscard]] const std::string& last_output() const { return last_output_; }

  /// Restores the settings, gives up the lease, and ends the index. No signal cuts it short. Unless it
  /// has halted, the experiment then replaces an earlier one.
  Experiment finish(std::optional<Halt> halt);

 private:
  OrHalt<> turn_to(const GpuSettings& settings);
  [[nodiscard]] OrHalt<> can_go_on() const;
  void unlock();
  void replace_earlier_experiment();
  void note_writing(const Result<>& written);

  /// The settings and the record in these options are those of the current run.
  Options options_;
  /// The commands as they are run. The plan's copies have their secrets masked.
  std::vector<std::vector<std::string>> commands_;
  /// With --suite, one for each command.
  std::vector<std::unique_ptr<Suite>> suites_;
  Supervisor supervisor_{options_};
  NodeSession node_session_;
  IndexWriter index_;
  /// Set while an earlier experiment is kept there.
  std::optional<Destination> destination_;
  Experiment experiment_;
  std::string last_output_;
  std::optional<Error> restore_error_;
  std::optional<Error> index_error_;
};

/// How far a series has come, on standard error: one line that is redrawn, or in a log a line now and then.
class SeriesProgress {
 public:
  SeriesProgress() = default;
  ~SeriesProgress();
  SeriesProgress(const SeriesProgress&) = delete;
  SeriesProgress& operator=(const SeriesProgress&) = delete;

  /// Call this just before a run. `runs_left` includes that run.
  void show(std::string_view stage, int runs_left);
  /// Call this just after a run.
  void note_run(const Summary& run);
  /// Prints a line that is not redrawn.
  void interject(std::string_view text);

 private:
  void erase();

  Time run_start_;
  Seconds spent_{0};
  int runs_ = 0;
  std::optional<Time> logged_at_;
  bool is_drawn_ = false;
};

}  // namespace gputare
