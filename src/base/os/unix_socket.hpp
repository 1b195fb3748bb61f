#pragma once

#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"

// Stream sockets with a path. None of them blocks.

namespace gputare {

/// Every user may connect. The path must be free.
SystemResult<UniqueFd> listen_at(const Path& socket);
SystemResult<UniqueFd> connect_to(const Path& socket);

/// The kernel's word on who made the other end, in our own namespaces' numbers.
struct Credentials {
  /// 0 if it is outside our PID namespace.
  int pid = 0;
  unsigned uid = 0;
  std::vector<unsigned> groups;
};

SystemResult<Credentials> peer_credentials(int socket);

inline constexpr std::size_t most_descriptors = 128;

/// They travel with one newline, which `receive_descriptors` takes off the stream.
SystemResult<> send_descriptors(int socket, std::span<const UniqueFd> descriptors);
SystemResult<std::vector<UniqueFd>> receive_descriptors(int socket);

}  // namespace gputare
