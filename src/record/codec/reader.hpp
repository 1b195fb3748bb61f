#pragma once

#include <optional>
#include <string_view>

#include "base/os/files.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Takes a record's lines, and passes on their events.
class RecordParser {
 public:
  explicit RecordParser(const OnEvent& visit) : visit_(visit) {}

  Result<> take(std::string_view line);
  /// Call this after the last line.
  [[nodiscard]] Result<> finish() const;
  [[nodiscard]] std::size_t lines_taken() const { return number_; }

 private:
  const OnEvent& visit_;
  std::size_t number_ = 0;
  bool started_ = false;
  bool has_whole_commands_ = false;
  std::optional<Error> damage_;
};

/// Streams a record's events. A last line that was cut off is ignored, since the lack of an `end` event shows
/// that.
Result<> read_record(const Path& file, const OnEvent& visit);

/// Whether the file starts as a record, and no other program has appended a line to it.
bool is_only_a_record(const Path& file);

/// The record's first event, or nothing if the file does not start as a record.
std::optional<RunStarted> read_record_header(const Path& file);

}  // namespace gputare
