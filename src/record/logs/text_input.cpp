#include "record/logs/text_input.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/text.hpp"

namespace gputare::logs {
namespace {

constexpr std::size_t block_bytes = std::size_t{512} << 10U;

struct Packing {
  std::string_view magic;
  std::string_view name;
  std::string_view unpacker;
};

constexpr std::array packings{Packing{"\x1f\x8b", "gzip", "zcat"},
                              Packing{"\x28\xb5\x2f\xfd", "zstd", "zstdcat"},
                              Packing{"\3757zXZ", "xz", "xzcat"}, Packing{"BZh9", "bzip2", "bzcat"},
                              Packing{"PK\3\4", "zip", "unzip -p"}};

}  // namespace

Result<> TextInput::fill(std::string& buffer) {
  std::size_t size = buffer.size();
  buffer.resize(size + block_bytes);
  while (size < buffer.size() && !at_end_) {
    const std::size_t wanted = std::min(buffer.size() - size, most_bytes_ - bytes_read_);
    const auto count = TEMP_FAILURE_RETRY(::read(fd_, &buffer[size], wanted));
    if (count < 0) return fail(last_error().value().text());
    at_end_ = count == 0;
    size += static_cast<std::size_t>(count);
    bytes_read_ += static_cast<std::size_t>(count);
  }
  buffer.resize(size);
  return {};
}

Result<> TextInput::choose_encoding() {
  for (const auto& [magic, name, unpacker] : packings)
    if (text_.starts_with(magic))
      return fail(fmt::format("it is compressed with {}", name),
                  fmt::format("{} FILE | gputare report -", unpacker));
  if (!text_.starts_with("\xff\xfe") && !text_.starts_with("\xfe\xff")) {
    text_.erase(0, text_.size() - without_byte_order_mark(text_).size());
    return {};
  }
  auto* const decoder = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(decoder) == -1)
    return fail("it is UTF-16, which this host's iconv does not know", "save it as UTF-8");
  decoder_.reset(decoder);
  undecoded_ = std::exchange(text_, {});
  return {};
}

Result<> TextInput::decode() {
  char* from = undecoded_.data();
  std::size_t left = undecoded_.size();
  std::size_t room = 2 * left;
  text_.resize(text_.size() + room);
  char* to = text_.data() + text_.size() - room;
  const bool stopped = ::iconv(decoder_.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1);
  // A character may lie across two reads, and then it waits for its rest.
  if (stopped && errno != EINVAL)
    return fail("it starts as UTF-16, but does not go on so", "save it as UTF-8");
  text_.resize(text_.size() - room);
  undecoded_.erase(0, undecoded_.size() - left);
  return {};
}

Result<bool> TextInput::advance() {
  const bool is_at_first_line = bytes_read_ == 0;
  text_.erase(0, std::exchange(block_size_, 0));
  while (block_size_ == 0 && !(at_end_ && text_.empty())) {
    if (text_.size() > Link::longest_line)
      return fail(fmt::format("{} is longer than {} MiB", is_at_first_line ? "line 1" : "a line",
                              Link::longest_line >> 20U),
                  "give a record, or a log in text");
    const bool is_first = bytes_read_ == 0;
    auto read = fill(decoder_ ? undecoded_ : text_);
    if (read && is_first) read = choose_encoding();
    if (read && decoder_) read = decode();
    if (!read) return fail(read.error());
    // Text from a web page has no-break spaces.
    for (auto at = text_.find("\u00a0"); at != std::string::npos; at = text_.find("\u00a0", at))
      text_[at] = text_[at + 1] = ' ';
    // Some spreadsheets end a line with a carriage return alone.
    if (text_.find('\n') == std::string::npos) std::replace(text_.begin(), text_.end(), '\r', '\n');
    block_size_ = at_end_ ? text_.size() : text_.rfind('\n') + 1;
  }
  return block_size_ > 0;
}

}  // namespace gputare::logs
