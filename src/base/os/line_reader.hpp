#pragma once

#include <optional>
#include <string>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"

namespace gputare {

/// A file or socket line by line, in bounded memory. It can follow a file that is still growing.
class LineReader {
 public:
  LineReader(UniqueFd file, std::size_t longest_line) : file_(std::move(file)), longest_line_(longest_line) {}

  /// The next whole line without its newline, or nothing for now. EMSGSIZE for one that is too long.
  SystemResult<std::optional<std::string>> next();

  /// What follows the last newline.
  [[nodiscard]] std::string_view rest() const { return std::string_view{buffer_}.substr(consumed_); }

  /// The last read found the end of the file, not just a pause.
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
