// The one process that changes a node. It sleeps until someone asks, ends, or an event is due.
#pragma once

#include <sys/types.h>

#include <list>
#include <memory>

#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "sim/amdgpu/sysfs.hpp"
#include "sim/model/link.hpp"
#include "sim/model/shared.hpp"
#include "sim/node/playback.hpp"
#include "sim/node/timeline.hpp"

namespace gputare::sim {

class Server {
 public:
  /// `sysfs` is null on an NVIDIA node.
  Server(Folder folder, SharedNode& shared, UniqueFd listener, std::unique_ptr<amdgpu::Sysfs> sysfs,
         Playback playback);

  /// Begins the event if its time is now, and else keeps it for later. Returns a tenant's PID, or 0.
  Result<int> schedule(const Event& event);

  /// Does what is due, so that the driver shows it.
  void catch_up();

  void serve_while_alive(pid_t command);

 private:
  /// A process that is connected: a caller, `work`, or a tenant.
  struct Peer {
    UniqueFd socket;
    pid_t pid = 0;
    bool is_tenant = false;
    bool has_driver_open = false;
    /// Of its `Client`, or 0.
    int key = 0;
  };

  const Node& node() const { return shared_.last_written(); }
  std::optional<double> next_due() const;

  Result<int> begin_event(Event event);
  Result<int> begin_tenant(const Event& event);
  Result<int> attach(Peer& peer, Client client);
  Result<int> hold(const Peer& peer, std::uint64_t bytes);
  Result<int> handle(Peer& peer, const Request& request);

  void accept_peer();
  void answer(Peer& peer);
  void leave(Peer& peer);
  void drop(Peer& peer);
  void shut_down_unused_gpus();

  Folder folder_;
  SharedNode& shared_;
  UniqueFd listener_;
  std::unique_ptr<amdgpu::Sysfs> sysfs_;
  Timeline timeline_;
  Playback playback_;
  std::list<Peer> peers_;
  int last_key_ = 0;
};

}  // namespace gputare::sim
