#pragma once

#include <poll.h>
#include <unistd.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/os/line_reader.hpp"
#include "base/os/unique_fd.hpp"
#include "commands/slurm_job/protocol.hpp"

namespace gputare {

/// One of this process's standard streams, redirected into memory.
class CapturedStream {
 public:
  explicit CapturedStream(int stream);

  /// Returns what has been written since the last call.
  std::string take();

 private:
  UniqueFd file_;
  off_t taken_ = 0;
};

/// A node runner's link to the supervisor, over the task's standard input and output. It never blocks: when
/// the supervisor stops reading, samples are dropped first, then other events, and the loss is reported
/// afterwards.
class SupervisorLink {
 public:
  /// From now on, what this process prints is kept for `take_output` and `pass_on_messages`.
  explicit SupervisorLink(std::string node);

  void send(const Report& report);
  NodeOutput take_output(int exit_code);
  void pass_on_messages();

  [[nodiscard]] std::vector<pollfd> interests() const;
  /// Sends what it can, reads what has come, and answers pings.
  void service();
  /// Waits a moment for what is left to be sent.
  void finish();

  std::optional<Order> take_order();
  /// Whether the supervisor has sent an order or gone away. Either shows that every node's task has been
  /// started.
  [[nodiscard]] bool has_heard() const { return heard_ || closed_; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// Whether the supervisor no longer wants what this node is waiting for.
  [[nodiscard]] bool is_called_off() const { return closed_ || release_ordered_; }

 private:
  bool has_room_for(const Event& event);
  void flush();

  std::string node_;
  FrameWriter frames_{node_};
  LineReader input_;
  UniqueFd output_;
  CapturedStream out_{STDOUT_FILENO};
  CapturedStream err_{STDERR_FILENO};

  std::string unsent_;
  std::size_t dropped_ = 0;
  std::deque<Order> orders_;
  bool heard_ = false;
  bool closed_ = false;
  bool release_ordered_ = false;
};

}  // namespace gputare
