#include "base/os/link.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace gputare {

Link::Link(UniqueFd socket, std::size_t longest) : socket_(std::move(socket), longest) {
  ::fcntl(socket_.fd(), F_SETFL, O_NONBLOCK);
}

std::optional<Link> Link::take_from_standard_input() {
  struct stat status{};
  if (::fstat(STDIN_FILENO, &status) != 0 || !S_ISSOCK(status.st_mode)) return std::nullopt;
  Link link{UniqueFd{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)}};
  const UniqueFd null{::open("/dev/null", O_RDWR | O_CLOEXEC)};
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO}) ::dup2(null.get(), stream);
  return link;
}

void Link::send(std::string_view line) {
  unsent_.append(line).push_back('\n');
  flush();
}

void Link::flush() {
  if (unsent_.empty()) return;
  const auto count = ::send(socket_.fd(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (count >= 0) {
    unsent_.erase(0, static_cast<std::size_t>(count));
  } else if (errno != EAGAIN && errno != EINTR) {
    unsent_.clear();  // The reader has gone, which `receive` will find.
  }
}

std::optional<std::string> Link::receive() {
  if (closed_) return std::nullopt;
  auto line = socket_.next();
  closed_ = !line || socket_.at_end();
  return closed_ ? std::nullopt : std::move(*line);
}

void Link::hang_up() {
  ::shutdown(socket_.fd(), SHUT_RDWR);
  closed_ = true;
}

pollfd Link::interest() const {
  return {.fd = closed_ ? -1 : socket_.fd(),
          .events = unsent_.empty() ? short{POLLIN} : short{POLLIN | POLLOUT}};
}

void wait_for_any(std::span<pollfd> descriptors, Time deadline) {
  // The wait is at most a second, because poll's own clock stands still during a suspend.
  const auto left = std::clamp<BootClock::duration>(deadline - BootClock::now(), 0s, 1s);
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(left).count();
  ::poll(descriptors.data(), descriptors.size(), static_cast<int>(milliseconds));
}

}  // namespace gputare
