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

Result<Utf8Decoder> Utf8Decoder::open(const char* encoding) {
  auto* const state = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(state) == -1)
    return fail(fmt::format("it is {}, which this host's iconv does not know", encoding), "save it as UTF-8");
  return Utf8Decoder{encoding, state};
}

Result<> Utf8Decoder::decode(std::string& bytes, std::string& text) {
  char* from = bytes.data();
  std::size_t left = bytes.size();
  std::size_t room = 2 * left;
  text.resize(text.size() + room);
  char* to = text.data() + text.size() - room;
  const bool stopped = ::iconv(state_.get(), &from, &left, &to, &room) == static_cast<std::size_t>(-1);
  if (stopped && errno != EINVAL)
    return fail(fmt::format("it starts as {}, but does not go on so", encoding_), "save it as UTF-8");
  text.resize(text.size() - room);
  bytes.erase(0, bytes.size() - left);
  return {};
}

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
  undecoded_ = std::exchange(text_, {});
  return Utf8Decoder::open("UTF-16").map([&](Utf8Decoder&& decoder) { decoder_ = std::move(decoder); });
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
    if (read && decoder_) read = decoder_->decode(undecoded_, text_);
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
