#pragma once

#include <poll.h>

#include <string>
#include <vector>

#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "record/model/process.hpp"

// What `gputare stop` and the supervisor that `gputare start` left behind say to each other.

namespace gputare {

/// How a run ended, ready to print.
struct StopResult {
  int exit_code = 0;
  std::string json;
  /// These go to standard error: the warnings, and then the summary either plain or in colour.
  std::string warnings;
  std::string plain;
  std::string coloured;
  /// The record's absolute path.
  std::string record;
};

class StopListener {
 public:
  static Result<StopListener> open(int shell_pid);

  [[nodiscard]] ProcessId shell() const { return shell_; }
  [[nodiscard]] std::vector<pollfd> interests() const;
  /// Whether `stop` has called, or the shell has ended.
  bool is_stopped();
  /// Waits until `is_stopped`. From here on a signal ends the process.
  void await_stop();
  /// Sends the result to `stop`. The socket's name is freed first, since the next line of the script may be
  /// another `start`.
  void answer(const StopResult& result);

 private:
  StopListener(ProcessId shell, UniqueFd socket);

  ProcessId shell_;
  UniqueFd shell_handle_;
  UniqueFd socket_;
  UniqueFd caller_;
};

/// Stops the run of this process or of its nearest ancestor that has one, and waits for its end.
Result<StopResult> call_stop(std::optional<int> shell_pid, Seconds limit);

}  // namespace gputare
