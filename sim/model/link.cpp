#include "sim/model/link.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace gputare::sim {

sockaddr_un socket_address(const Folder& folder) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  folder.socket().string().copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Link::Link(const Folder& folder) : socket_(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) {
  const sockaddr_un address = socket_address(folder);
  // A failure shows in `ask`.
  TEMP_FAILURE_RETRY(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address));
}

Link::~Link() { ::close(socket_); }

std::optional<Reply> Link::ask(const Request& request) const {
  Reply reply;
  if (TEMP_FAILURE_RETRY(::send(socket_, &request, sizeof request, MSG_NOSIGNAL)) != sizeof request ||
      TEMP_FAILURE_RETRY(::recv(socket_, &reply, sizeof reply, 0)) != sizeof reply) {
    return std::nullopt;
  }
  return reply;
}

}  // namespace gputare::sim
