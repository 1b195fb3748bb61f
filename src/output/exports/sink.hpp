#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/files.hpp"
#include "base/result.hpp"

namespace gputare::output {

/// Takes a file's text piece by piece, and holds only a buffer of it in memory. After an error it drops what
/// it is given.
class Sink {
 public:
  explicit Sink(int fd) : fd_(fd) {}

  void write(std::string_view text);
  /// Writes what is left, and gives the first error.
  SystemResult<> flush();

 private:
  int fd_;
  std::string buffer_;
  SystemResult<> state_;
};

using Producer = std::function<Result<>(Sink&)>;

/// The file is replaced only once all is written, where the file and its folder allow that.
Result<> produce_file(const Path& file, const Producer& produce);

}  // namespace gputare::output
