#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "base/os/link.hpp"
#include "session/client/peer.hpp"

namespace gputare {

/// The workers of a load, one for each GPU, which carry out the requests of record/model/load.hpp. The pool
/// never waits, except to dismiss them. A worker that crashes or hangs gets an event with the error, and the
/// others go on.
class WorkerPool {
 public:
  /// To find an NVLink peer, CUDA must start on the other GPUs too, which takes time.
  enum class Peers { wanted, unneeded };

  WorkerPool(Peers peers, EventSink on_event, std::function<void(const Reply&)> on_reply)
      : peers_(peers), on_event_(std::move(on_event)), on_reply_(std::move(on_reply)) {}
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  void submit(Request request);
  /// Hands on what has arrived, and starts the next request. Call it twice a second, and when a
  /// descriptor of `interests` is ready.
  void on_tick();
  [[nodiscard]] std::vector<pollfd> interests() const;
  [[nodiscard]] bool is_idle() const { return requests_.empty(); }

  /// Reports a worker's exit, for a caller that reaps all of its children itself.
  void note_exit(int pid, int wait_status);

 private:
  struct Member {
    GpuInfo gpu;
    std::optional<Peer> worker;
    /// Why there is no worker.
    Error loss;
    std::vector<UnsupportedLoad> unsupported;
    /// The worker's own number for the request in progress.
    std::optional<int> awaited;
    Seconds silence{0};
  };

  void begin(const Request& request);
  void open(const OpenLoad& setup);
  void apply(const ApplyLoad& order);
  void listen(Member& member, Seconds waited);
  void take(Member& member, const Event& event);
  [[nodiscard]] std::optional<Error> why_lost(Member& member) const;
  /// Answers the request in progress for a worker that cannot.
  void answer_for(Member& member, const Error& error);

  Peers peers_;
  EventSink on_event_;
  std::function<void(const Reply&)> on_reply_;
  std::vector<Member> members_;
  Seconds driver_timeout_{0};
  Time last_tick_ = BootClock::now();

  /// The first request is in progress once `begun_` is set.
  std::deque<Request> requests_;
  bool begun_ = false;
  std::optional<Error> first_error_;
};

/// `gputare load --serve` hands a link's requests to a `WorkerPool`, until the link closes. Returns the exit
/// code.
int serve_loads(Link link);

}  // namespace gputare
