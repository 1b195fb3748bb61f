#pragma once

#include <poll.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "record/model/event.hpp"
#include "session/workload/mark_line.hpp"

namespace gputare {

/// $GPUTARE_MARKS: a file to which CMD appends a line where a phase starts or ends, or to report a metric.
class MarksFile {
 public:
  /// `owner` and its descendants can ask for the file's path, should they lack the variable.
  MarksFile(const std::string& run_id, ProcessId owner);
  ~MarksFile();
  MarksFile(const MarksFile&) = delete;
  MarksFile& operator=(const MarksFile&) = delete;

  /// Returns /dev/null where no file could be made, so that CMD's appends still work.
  [[nodiscard]] Path path() const { return file_ ? path_ : "/dev/null"; }

  /// `take` has work when one of these descriptors is ready, or by the deadline.
  [[nodiscard]] std::vector<pollfd> interests() const;
  [[nodiscard]] Time deadline() const;
  /// Returns the marks that have been appended since the last call, in order of time.
  std::vector<Event> take();
  /// The last value of each name, in the order in which they came, without those of replaced attempts.
  [[nodiscard]] std::vector<Metric> metrics() const;
  /// Says why marks may be missing.
  [[nodiscard]] std::vector<Error> warnings() const;

 private:
  void watch_when_due();
  /// Appends to `unread_`, and returns false if the file has nothing new.
  bool read_more();
  void take_lines(std::vector<Event>& marks);
  void begin_attempt(const std::string& phase);
  Time time_of(const TimedMark& mark);

  Path path_;
  Time watch_from_;
  UniqueFd file_;
  /// The last bytes that were read, and where in the file they start.
  std::string tail_;
  std::size_t tail_offset_ = 0;
  std::string unread_;
  bool was_overwritten_ = false;
  /// The time of the last mark, or else of the file's making.
  Time latest_ = BootClock::now();
  bool had_a_wrong_time_ = false;
  UniqueFd changes_;
  UniqueFd socket_;
  /// Each value, and the start of each phase's last attempt, with the number of its line.
  std::map<std::string, std::pair<std::size_t, ReportedValue>> values_;
  std::map<std::string, std::size_t> attempts_;
  std::size_t lines_taken_ = 0;
  /// The file has passed its limits, and is left alone.
  bool overflow_ = false;
};

/// Adds a mark to the run of $GPUTARE_MARKS, or else to the run of this process or of its nearest ancestor.
/// Returns false if there is no such run.
Result<bool> send_mark(const MarkLine& line);

}  // namespace gputare
