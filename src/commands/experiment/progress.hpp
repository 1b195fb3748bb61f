#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "record/model/summary.hpp"

namespace gputare {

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
