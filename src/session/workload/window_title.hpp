#pragma once

#include <optional>
#include <string>

#include "record/model/hold.hpp"

namespace gputare {

/// Shows a run's time and its verdict so far in the title of the terminal on standard error. Any line of the
/// screen may be the command's, so the title is the one place where they cannot get in its way.
class WindowTitle {
 public:
  /// A title that is not `is_wanted` is never touched.
  explicit WindowTitle(bool is_wanted);
  /// Puts the earlier title back. That waits for a terminal which is held up, so it comes after the restore.
  ~WindowTitle();
  WindowTitle(const WindowTitle&) = delete;
  WindowTitle& operator=(const WindowTitle&) = delete;

  /// Whether `show` would show something, if the run had lasted this long.
  [[nodiscard]] bool is_due(Seconds elapsed) const;
  /// It never waits for the terminal.
  void show(Seconds elapsed, const std::optional<SoFar>& so_far);

 private:
  bool is_wanted_;
  std::string shown_;
};

}  // namespace gputare
