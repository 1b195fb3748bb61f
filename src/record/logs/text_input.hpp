#pragma once

#include <iconv.h>

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/result.hpp"

namespace gputare::logs {

/// Converts text to UTF-8 with the C library's iconv.
class Utf8Decoder {
 public:
  /// `encoding` is one of iconv's names, such as "UTF-16LE".
  static Result<Utf8Decoder> open(const char* encoding);

  /// Converts `bytes` and appends them to `text`. The start of a character that is cut off stays in `bytes`.
  Result<> decode(std::string& bytes, std::string& text);

 private:
  struct Close {
    void operator()(iconv_t state) const { ::iconv_close(state); }
  };

  Utf8Decoder(const char* encoding, iconv_t state) : encoding_(encoding), state_(state) {}

  const char* encoding_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, Close> state_;
};

/// A file or a pipe as UTF-8 text, in blocks of whole lines. It takes UTF-16 by its byte-order mark.
class TextInput {
 public:
  /// It reads no more than `most_bytes`, and does not close `fd`.
  explicit TextInput(int fd, std::size_t most_bytes = std::numeric_limits<std::size_t>::max())
      : fd_(fd), most_bytes_(most_bytes) {}

  /// Drops the present block, and reads the next. Returns false after the last block.
  Result<bool> advance();
  /// A block is several hundred KiB, unless it is the last. Only the last block can end in the middle of a
  /// line.
  [[nodiscard]] std::string_view block() const { return {text_.data(), block_size_}; }
  [[nodiscard]] bool is_at_last_block() const { return at_end_; }
  [[nodiscard]] std::size_t bytes_read() const { return bytes_read_; }

 private:
  Result<> fill(std::string& buffer);
  Result<> choose_encoding();

  int fd_;
  std::size_t most_bytes_;
  std::size_t bytes_read_ = 0;
  bool at_end_ = false;
  std::string text_;
  std::size_t block_size_ = 0;
  std::optional<Utf8Decoder> decoder_;
  std::string undecoded_;
};

/// Takes the first line off `text`, with its newline if it has one.
inline std::string_view take_line(std::string_view& text) {
  const auto end = text.find('\n');
  const std::string_view line = text.substr(0, end == std::string_view::npos ? end : end + 1);
  text.remove_prefix(line.size());
  return line;
}

}  // namespace gputare::logs
