#pragma once

#include <optional>
#include <string>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"

namespace gputare {

/// Reads a file or socket line by line, in bounded memory. It can follow a file that is still growing.
class LineReader {
 public:
  LineReader(UniqueFd file, std::size_t longest_line) : file_(std::move(file)), longest_line_(longest_line) {}

  /// Returns the next whole line without its newline, or nothing if none has arrived. A line that is too long
  /// gives EMSGSIZE.
  SystemResult<std::optional<std::string>> next();

  /// What follows the last newline.
  [[nodiscard]] std::string_view rest() const { return std::string_view{buffer_}.substr(consumed_); }

  /// Whether the last read found the end of the file, not just a pause.
  [[nodiscard]] bool at_end() const { return at_end_; }
  [[nodiscard]] int fd() const { return file_.get(); }

 private:
  UniqueFd file_;
  std::size_t longest_line_;
  std::string buffer_;
  std::size_t consumed_ = 0;
  bool at_end_ = false;
};

}  // namespace gputare
