#include "base/os/line_reader.hpp"

#include <array>
#include <cerrno>

namespace gputare {

SystemResult<std::optional<std::string>> LineReader::next() {
  for (auto searched = consumed_;;) {
    const auto end = buffer_.find('\n', searched);
    if (std::min(end, buffer_.size()) - consumed_ > longest_line_)
      return tl::make_unexpected(SystemError{EMSGSIZE});
    if (end != std::string::npos) {
      const auto start = std::exchange(consumed_, end + 1);
      return buffer_.substr(start, end - start);
    }
    buffer_.erase(0, std::exchange(consumed_, 0));
    searched = buffer_.size();
    std::array<char, 16384> block;
    const auto count = TEMP_FAILURE_RETRY(::read(file_.get(), block.data(), block.size()));
    if (count < 0 && errno != EAGAIN) return last_error();
    at_end_ = count == 0;
    if (count <= 0) return std::nullopt;
    buffer_.append(block.data(), static_cast<std::size_t>(count));
  }
}

}  // namespace gputare
