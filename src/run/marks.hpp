#pragma once

#include <vector>

#include "model/event.hpp"
#include "os/line_reader.hpp"

namespace gputare {

/// $GPUTARE_MARKS: a file to which CMD appends a line where a phase starts (its name) or ends (--end).
class MarksFile {
 public:
  explicit MarksFile(const std::string& run_id);
  ~MarksFile();
  MarksFile(const MarksFile&) = delete;
  MarksFile& operator=(const MarksFile&) = delete;

  /// /dev/null where no file could be made, so that CMD's appends still work.
  [[nodiscard]] Path path() const { return lines_ ? path_ : "/dev/null"; }

  /// What has been appended since the last call.
  std::vector<Marked> take();
  /// Set once the file has passed its limits, after which it is left alone.
  [[nodiscard]] const std::optional<Error>& overflow() const { return overflow_; }

 private:
  Path path_;
  std::optional<LineReader> lines_;
  std::size_t lines_taken_ = 0;
  std::optional<Error> overflow_;
};

}  // namespace gputare
