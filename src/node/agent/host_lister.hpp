#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/os/link.hpp"
#include "node/driver/node.hpp"
#include "record/model/host_view.hpp"

namespace gputare {

/// Gets one GPU's process lists from `gputare daemon`, which sees the processes that a container cannot.
class HostLister {
 public:
  HostLister(Link channel, Seconds patience) : channel_(std::move(channel)), patience_(patience) {}

  /// After an error, the daemon is not to be asked again.
  Result<HostList> list();

 private:
  Link channel_;
  Seconds patience_;
};

/// The daemon's view, which lasts as long as `connection` is open.
struct HostView {
  std::optional<Link> connection;
  /// By the GPU's UUID.
  std::map<std::string, HostLister> listers;
};

/// Asks the daemon for its view of the node's GPUs, and notes in each `GpuInfo` whether it was granted, or
/// why not.
HostView ask_for_host_view(OpenNode& node, const Open& setup);

}  // namespace gputare
