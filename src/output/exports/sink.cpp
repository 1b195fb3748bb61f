#include "output/exports/sink.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace gputare::output {
namespace {

constexpr std::size_t sink_buffer_size = std::size_t{1} << 16U;

Result<> produce_into(const UniqueFd& fd, const Producer& produce) {
  Sink sink{fd.get()};
  if (auto produced = produce(sink); !produced) return produced;
  const auto flushed = sink.flush();
  // A reader such as head has had enough.
  return flushed || flushed.error().code == EPIPE ? Result<>{} : fail(flushed.error().text());
}

Result<> produce_in_place(const Path& file, const Producer& produce) {
  const auto fd = open_for_output(file);
  return fd ? produce_into(*fd, produce) : fail(fd.error().text());
}

}  // namespace

void Sink::write(std::string_view text) {
  if (buffer_.size() + text.size() <= sink_buffer_size) {
    buffer_ += text;
  } else if (flush()) {
    state_ = write_all(fd_, text);
  }
}

SystemResult<> Sink::flush() {
  if (state_) state_ = write_all(fd_, buffer_);
  buffer_.clear();
  return state_;
}

Result<> produce_file(const Path& file, const Producer& produce) {
  std::error_code absent;
  if (is_stream(file) || std::filesystem::is_symlink(file, absent)) return produce_in_place(file, produce);
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), absent);

  const Path draft = file.native() + ".tmp" + std::to_string(::getpid());
  const UniqueFd fd{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  if (!fd && (errno == ENOSPC || errno == EDQUOT)) return fail(last_error().value().text());
  // A file may be writable where its folder is not.
  if (!fd) return produce_in_place(file, produce);
  take_mode_of(file, fd);
  auto produced = produce_into(fd, produce);
  if (produced && ::rename(draft.c_str(), file.c_str()) == 0) return produced;
  ::unlink(draft.c_str());
  // Nothing can be renamed over a container's mount point.
  return produced ? produce_in_place(file, produce) : produced;
}

}  // namespace gputare::output
