#pragma once

#include <poll.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/line_reader.hpp"
#include "base/os/unique_fd.hpp"
#include "base/time.hpp"

namespace gputare {

/// Sends and receives lines over a stream socket. Nothing here blocks: what cannot be sent yet is kept.
class Link {
 public:
  static constexpr std::size_t longest_line = std::size_t{16} << 20U;

  /// A line longer than `longest` closes the link.
  explicit Link(UniqueFd socket, std::size_t longest = longest_line);

  /// In a helper process, takes the link off standard input, and points the standard streams at /dev/null,
  /// because the CUDA toolkit's stub of NVML prints a banner. Returns nothing if the input is not a socket.
  static std::optional<Link> take_from_standard_input();

  void send(std::string_view line);
  void flush();
  [[nodiscard]] std::size_t backlog() const { return unsent_.size(); }

  /// The next whole line that has arrived.
  std::optional<std::string> receive();
  /// Whether the other end has gone and `receive` has returned all of its lines.
  [[nodiscard]] bool closed() const { return closed_; }
  /// Shuts the socket down. Unlike closing it, this reaches the other end even while a stuck thread keeps our
  /// descriptors alive.
  void hang_up();

  [[nodiscard]] pollfd interest() const;

 private:
  LineReader socket_;
  std::string unsent_;
  bool closed_ = false;
};

/// Returns when one of the descriptors is ready, or at the deadline.
void wait_for_any(std::span<pollfd> descriptors, Time deadline);

// The sockets below are non-blocking Unix stream sockets with a path.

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
