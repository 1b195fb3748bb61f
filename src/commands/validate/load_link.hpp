#pragma once

#include <optional>
#include <vector>

#include "node/selection/selection.hpp"
#include "session/client/peer.hpp"
#include "session/client/supervisor.hpp"

namespace gputare::validate {

/// The supervisor's handle on `gputare load --serve`, which works on one request at a time.
class LoadLink {
 public:
  LoadLink(Supervisor& supervisor, Seconds driver_timeout)
      : supervisor_(supervisor), patience_(driver_timeout) {}
  ~LoadLink() { end(); }
  LoadLink(const LoadLink&) = delete;
  LoadLink& operator=(const LoadLink&) = delete;

  /// Starts the load's process on these GPUs, and returns its PID.
  Result<int> start(std::vector<GpuInfo> gpus, const std::vector<VariableChange>& environment);
  void apply(const ApplyLoad& order);
  /// Ends the current step early. It may be repeated.
  void cut_short();

  /// Hands the load's events to `sink`. An error means that its process has gone or hangs.
  Result<> drain(const EventSink& sink);
  [[nodiscard]] bool is_busy() const { return awaited_.has_value(); }
  [[nodiscard]] Time deadline() const { return awaited_ ? deadline_ : Time::max(); }

  /// Ends the load's process, after its kernels have finished.
  void end();

 private:
  void await(Request::Body request, Seconds length);

  Supervisor& supervisor_;
  Seconds patience_;
  std::optional<Peer> peer_;
  std::optional<int> awaited_;
  bool was_cut_short_ = false;
  bool heard_event_ = false;
  Time deadline_;
  Subscription descriptors_;
  Subscription children_;
};

}  // namespace gputare::validate
