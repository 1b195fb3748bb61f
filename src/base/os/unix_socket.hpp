#pragma once

#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"

// The sockets below are non-blocking Unix stream sockets with a path.

namespace gputare {

/// Listens on a socket that every user may connect to. The path must be free.
SystemResult<UniqueFd> listen_at(const Path& socket);
SystemResult<UniqueFd> connect_to(const Path& socket);

/// Who opened the other end of a socket, according to the kernel. The ids are those of our own namespaces.
struct Credentials {
  /// The PID is 0 if the peer is outside our PID namespace.
  int pid = 0;
  unsigned uid = 0;
  std::vector<unsigned> groups;
};

SystemResult<Credentials> peer_credentials(int socket);

inline constexpr std::size_t most_descriptors = 128;

/// The descriptors travel with one newline, which `receive_descriptors` takes off the stream.
SystemResult<> send_descriptors(int socket, std::span<const UniqueFd> descriptors);
SystemResult<std::vector<UniqueFd>> receive_descriptors(int socket);

}  // namespace gputare
