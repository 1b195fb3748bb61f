#include "base/os/link.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

namespace gputare {
namespace {

template <class Attach>
SystemResult<UniqueFd> attach_socket(const Path& path, Attach attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path) return tl::make_unexpected(SystemError{ENAMETOOLONG});
  std::ranges::copy(path.native(), address.sun_path);
  UniqueFd socket{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return last_error();
  return socket;
}

struct Parcel {
  char byte = '\n';
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(most_descriptors * sizeof(int))> control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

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

SystemResult<UniqueFd> listen_at(const Path& socket) {
  const mode_t mask = ::umask(0111);
  auto listener = attach_socket(socket, ::bind);
  ::umask(mask);
  if (listener && ::listen(listener->get(), SOMAXCONN) != 0) return last_error();
  return listener;
}

SystemResult<UniqueFd> connect_to(const Path& socket) { return attach_socket(socket, ::connect); }

SystemResult<Credentials> peer_credentials(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return last_error();
  // The first call only tells the size. Before Linux 4.13 both fail, and the primary group has to do.
  size = 0;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
  std::vector<unsigned> groups(size / sizeof(gid_t));
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  groups.push_back(peer.gid);
  return Credentials{peer.pid, peer.uid, std::move(groups)};
}

SystemResult<> send_descriptors(int socket, std::span<const UniqueFd> descriptors) {
  if (descriptors.size() > most_descriptors) return tl::make_unexpected(SystemError{ETOOMANYREFS});
  Parcel parcel;
  const cmsghdr header{CMSG_LEN(descriptors.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(parcel.control.data(), &header, sizeof header);
  for (std::size_t at = 0; at < descriptors.size(); ++at) {
    const int fd = descriptors[at].get();
    std::memcpy(&parcel.control[CMSG_LEN(at * sizeof fd)], &fd, sizeof fd);
  }
  parcel.message.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
  if (::sendmsg(socket, &parcel.message, MSG_NOSIGNAL) != 1) return last_error();
  return {};
}

SystemResult<std::vector<UniqueFd>> receive_descriptors(int socket) {
  Parcel parcel;
  const auto count = ::recvmsg(socket, &parcel.message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (count < 0) return last_error();
  std::vector<UniqueFd> descriptors;
  const cmsghdr* const header = CMSG_FIRSTHDR(&parcel.message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = CMSG_LEN(0); at < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, &parcel.control[at], sizeof fd);
      descriptors.emplace_back(fd);
    }
  }
  if (count == 0) return tl::make_unexpected(SystemError{ECONNRESET});
  if (parcel.byte != '\n') return tl::make_unexpected(SystemError{EPROTO});
  return descriptors;
}

}  // namespace gputare
