// How a process asks the node's server for a change. What a link set up ends when the link closes.
#pragma once

#include <sys/un.h>

#include <optional>
#include <type_traits>
#include <variant>

#include "sim/model/folder.hpp"
#include "sim/model/node.hpp"

namespace gputare::sim {

/// Answered once the server has caught up with every process that has ended.
struct CatchUp {};
/// Counts as a client of the driver, which keeps the settings alive without persistence mode.
struct OpenDriver {};
/// Ends what the link set up, and is answered when that shows.
struct Leave {};

/// Changes the memory that the link's client holds, if there is room.
struct Holding {
  std::uint64_t bytes = 0;
};

/// A `Client` joins the GPUs, and a `Load` changes what it asks of them.
using Request = std::variant<CatchUp, OpenDriver, Leave, Client, Load, Holding, Change, Event>;
static_assert(std::is_trivially_copyable_v<Request>);

struct Reply {
  /// A client's key, or a tenant's PID.
  int value = 0;
  FixedText<255> error;
};

sockaddr_un socket_address(const Folder& folder);

class Link {
 public:
  explicit Link(const Folder& folder);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// None if the node is gone.
  std::optional<Reply> ask(const Request& request) const;
  /// Becomes readable when the node ends.
  int descriptor() const { return socket_; }

 private:
  int socket_;
};

}  // namespace gputare::sim
