#pragma once

#include <optional>
#include <string>

#include "model/event.hpp"
#include "os/files.hpp"
#include "os/unique_fd.hpp"

namespace gputare {

/// Appends each event at once, so that a crash leaves a readable start.
class RecordWriter {
 public:
  /// Makes its folder if need be, and replaces a file of that name.
  static Result<RecordWriter> create(const Path& file);

  /// A new file in the first of the default folders that takes it.
  static Result<RecordWriter> create_by_default(std::string_view run_id);

  /// After one failure nothing more is written, so a record has no holes.
  void append(const Event& event);

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const std::optional<SystemError>& failure() const { return failure_; }

 private:
  RecordWriter(Path path, UniqueFd file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  UniqueFd file_;
  std::optional<SystemError> failure_;
};

}  // namespace gputare
