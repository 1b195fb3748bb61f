#pragma once

#include <poll.h>

#include <csignal>
#include <optional>
#include <span>
#include <string>

#include "base/os/unique_fd.hpp"

namespace gputare {

struct Signal {
  int number = 0;
  /// Whether the kernel sent it, as it does a terminal's signals, rather than a process.
  bool from_kernel = false;
};

/// Blocks signals for good and hands them over one by one. Construct it before starting any thread.
class SignalQueue {
 public:
  explicit SignalQueue(std::span<const int> numbers);

  std::optional<Signal> take();
  [[nodiscard]] pollfd interest() const { return {.fd = fd_.get(), .events = POLLIN}; }

  /// Whether whoever started gputare had this signal ignored (nohup) or blocked.
  [[nodiscard]] bool was_unwanted(int number) const;

  /// Restores the signal mask and dispositions that gputare was started with. Call it between fork and exec.
  void restore_for_child() const;

 private:
  UniqueFd fd_;
  sigset_t original_mask_{};
  bool child_signal_was_ignored_ = false;
};

void unblock_all_signals();

/// Ends this process by `signal`, so that a shell's loop stops after Ctrl-C. As PID 1, which no signal
/// of its own can end, it exits with 128 + `signal`.
[[noreturn]] void end_by_signal(int signal);

/// "signal 15 (Terminated)".
std::string describe_signal(int signal);

}  // namespace gputare
