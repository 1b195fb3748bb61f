#include "session/workload/run_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/os/gvisor.hpp"
#include "base/os/link.hpp"
#include "base/os/user.hpp"

namespace gputare {
namespace {

struct RunAddress {
  sockaddr_un address{.sun_family = AF_UNIX};

  // Containers that share the host's network share these names but not the host's PIDs, so the name includes
  // the PID namespace.
  RunAddress(std::string_view service, ProcessId owner) {
    // Older gVisor gives each process another number for the same namespace.
    const auto pids = in_gvisor() ? "" : read_link("/proc/self/ns/pid").value_or("");
    const auto name = fmt::format("{} {} {} {}", service, pids, owner.pid, owner.start_ticks);
    name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }
};

UniqueFd new_run_socket() {
  return UniqueFd{::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

bool has_own_user_or_root(const UniqueFd& socket) {
  const auto peer = peer_credentials(socket.get());
  return peer && (peer->uid == 0 || peer->uid == invoking_uid());
}

}  // namespace

SystemResult<UniqueFd> listen_for_run(std::string_view service, ProcessId owner) {
  UniqueFd socket = new_run_socket();
  if (!socket || ::bind(socket.get(), RunAddress{service, owner}.get(), sizeof(sockaddr_un)) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    return last_error();
  return socket;
}

UniqueFd accept_own_user(const UniqueFd& listener) {
  UniqueFd caller{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
  return caller && has_own_user_or_root(caller) ? std::move(caller) : UniqueFd{};
}

UniqueFd connect_to_run(std::string_view service, ProcessId owner) {
  UniqueFd socket = new_run_socket();
  const bool connected = ::connect(socket.get(), RunAddress{service, owner}.get(), sizeof(sockaddr_un)) == 0;
  return connected && (::geteuid() == 0 || has_own_user_or_root(socket)) ? std::move(socket) : UniqueFd{};
}

}  // namespace gputare
