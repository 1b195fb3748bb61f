#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Appends each event at once, so that a crash leaves a readable start. The file is locked meanwhile.
class RecordWriter {
 public:
  /// Creates the record, and its folder if need be. An earlier record of that name stays until `finish`. If
  /// another run is writing the file, or a sibling task has written it, this record takes a name beside it.
  static Result<RecordWriter> create(const Path& file, const RunStarted& header);

  /// Creates a new record in the first of the default folders that can be written.
  static Result<RecordWriter> create_by_default(std::string_view run_id);

  /// After one failure nothing more is written, so a record has no holes.
  void append(const Event& event);

  /// Call this after the last event. If the run has a result, its record replaces the earlier one. Returns
  /// warnings that say why the record is not where it was asked for.
  std::vector<Error> finish(bool has_result);

  [[nodiscard]] const Path& path() const { return path_; }
  /// Where the record will be if the run has a result.
  [[nodiscard]] const Path& final_path() const { return earlier_ ? earlier_->path : path_; }
  [[nodiscard]] const std::optional<SystemError>& failure() const { return failure_; }

 private:
  struct Earlier {
    Path path;
    UniqueFd lock;
  };

  RecordWriter(Path path, UniqueFd file) : path_(std::move(path)), file_(std::move(file)) {}

  static Result<RecordWriter> create_draft(const Path& file, std::string_view run_id);
  [[nodiscard]] bool was_written_by_another(bool may_be_replaced) const;
  SystemResult<> move_beside();
  void write_again();
  SystemResult<> replace_earlier(const Earlier& earlier);

  Path path_;
  UniqueFd file_;
  std::size_t size_ = 0;
  std::optional<Earlier> earlier_;
  /// CMD may write a named file too, and so empty it. The record then goes on from this copy.
  UniqueFd copy_;
  bool is_named_ = false;
  std::vector<Error> warnings_;
  std::optional<SystemError> failure_;
};

/// Whether a live run has this record open.
bool is_being_written(const Path& record);

}  // namespace gputare
