#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/event.hpp"
#include "os/line_reader.hpp"

namespace gputare {

/// $GPUTARE_MARKS: a file to which CMD appends a line where a phase starts (its name) or ends (--end).
class MarksFile {
 public:
  /// `owner` and its descendants can ask for the file's path, should they lack the variable.
  MarksFile(const std::string& run_id, ProcessId owner);
  ~MarksFile();
  MarksFile(const MarksFile&) = delete;
  MarksFile& operator=(const MarksFile&) = delete;

  /// /dev/null where no file could be made, so that CMD's appends still work.
  [[nodiscard]] Path path() const { return lines_ ? path_ : "/dev/null"; }

  /// `take` has work when one of these is ready, or by the deadline.
  [[nodiscard]] std::vector<pollfd> interests() const;
  [[nodiscard]] Time deadline() const;
  /// What has been appended since the last call.
  std::vector<Marked> take();
  /// Set once the file has passed its limits, after which it is left alone.
  [[nodiscard]] const std::optional<Error>& overflow() const { return overflow_; }

 private:
  void watch_when_due();

  Path path_;
  Time watch_from_;
  std::optional<LineReader> lines_;
  UniqueFd changes_;
  UniqueFd socket_;
  std::size_t lines_taken_ = 0;
  std::optional<Error> overflow_;
};

/// Refuses a name that would not come out of the file as it went in.
Result<> check_phase_name(std::string_view name);

/// Marks the run of $GPUTARE_MARKS, or else that of this process or of its nearest ancestor. False if there
/// is none.
Result<bool> send_mark(const Marked& mark);

}  // namespace gputare
