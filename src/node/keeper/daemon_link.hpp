#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "node/keeper/kept_node.hpp"

namespace gputare {

/// Whether a user who listens at `socket`, or owns a file beside it, can be taken for the host's root.
bool speaks_as_root(unsigned uid, const Path& socket);

/// Says where the daemon's log is, in the words of the place where this process runs.
std::string see_daemons_log();

/// A keeper's connection to `gputare daemon`. It is good for one `Lock` and its `Release`, or one `Recover`.
class DaemonLink {
 public:
  /// Connects, and shows the daemon that this process can open these GPUs. Nothing has been asked yet, so
  /// every failure is a denial.
  static ChangeResult<DaemonLink> connect(const KeptNode& node, const std::vector<std::string>& gpus);

  /// Connects for a container, shows the daemon these GPUs, and makes a `OpenView` or a `JoinQueue`. Returns
  /// the connection once that has been granted.
  static Result<Link> open_service(const Open& setup, const std::vector<GpuInfo>& gpus,
                                   Request::Body request);

  /// Only connects, which shows that a daemon of root's listens and lets this user in.
  static ChangeResult<DaemonLink> knock(const std::string& path, Seconds limit);

  /// Sends a request and waits for its reply. If none comes, the link is closed, which makes the daemon
  /// restore.
  ChangeResult<> ask(Request::Body request, Seconds limit);
  /// Handles what has arrived.
  void listen();

  [[nodiscard]] bool closed() const { return link_.closed(); }
  [[nodiscard]] pollfd interest() const { return link_.interest(); }
  [[nodiscard]] const std::optional<Locked>& locked() const { return locked_; }
  /// The daemon's answer to `Release`. The daemon also sends it unasked, when it is stopped.
  [[nodiscard]] const std::optional<Released>& released() const { return released_; }

 private:
  explicit DaemonLink(UniqueFd socket) : link_(std::move(socket)) {}

  [[nodiscard]] ChangeResult<> show(std::vector<Path> device_files, Seconds limit) const;
  ChangeResult<> await_reply(Seconds limit);

  Link link_;
  std::optional<Reply> reply_;
  std::optional<unsigned> missing_group_;
  std::optional<Locked> locked_;
  std::optional<Released> released_;
};

}  // namespace gputare
