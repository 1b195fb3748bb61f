#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace gputare {

struct HelperProcess {
  int pid;
  Link link;
};

/// Starts this program again as `gputare ROLE`, with a link as its standard input. It gets none of our
/// other descriptors, and a session of its own, out of reach of the terminal and of `kill -- -PGID`.
Result<HelperProcess> start_helper(const char* role);

/// Starts a program from PATH, detached as by `start_helper`, with exactly this environment and these
/// standard streams. If it cannot be executed, it exits 127.
SystemResult<int> start_detached(std::vector<std::string> words, std::vector<std::string> environment,
                                 const std::array<int, 3>& streams);

/// The wait status of a child, if it ends by the deadline. One that is stuck in the kernel never does.
std::optional<int> reap(int pid, Time deadline);

/// Returns a pidfd, which becomes readable when the process ends. It is empty before Linux 5.3, or if the
/// process has ended already.
UniqueFd open_process(int pid);

/// "was ended by signal 11 (Segmentation fault)", "exited with status 1".
std::string describe_ending(int wait_status);

/// Opens whichever of descriptors 0 to 2 is closed, so that no file of ours takes its place. They close on
/// exec, so that the benchmark finds them closed too.
void fill_standard_streams();

/// The first executable of that name in the absolute folders of PATH.
std::optional<Path> find_program(std::string_view name);

struct ProgramResult {
  /// The status is missing if the program had not ended by the deadline.
  std::optional<int> wait_status;
  /// The start of what the program wrote to standard output and standard error.
  std::string output;

  [[nodiscard]] bool exited_with(int status) const;
};

/// Runs `words`, of which the first is a path, in the C locale: no shell, no terminal, none of our streams.
/// At the deadline it is told to end, as far as we may signal it. `input` is its standard input, if given.
SystemResult<ProgramResult> run_program(std::vector<std::string> words, Seconds limit, int input = -1);

using TakeLine = std::function<void(std::string_view)>;

/// Does `work` in a child, hands the lines that it sends to `take`, and returns by `deadline`. The child has
/// none of our streams, so our caller waits for nothing if it stays stuck in the kernel, as it can on a file
/// in /proc, on a network folder, or in a lookup of a user's name. Returns false if time ran out. `take` may
/// move the deadline.
Result<bool> do_by(const Time& deadline, const std::function<void(const TakeLine& send)>& work,
                   const TakeLine& take);

/// A process that begins in its caller's foreground, and later lets the caller go on without it.
class Background {
 public:
  /// Returns only in the child. The parent exits 0 once the child detaches, and otherwise ends the same way
  /// as the child. Until then, the parent's death sends the child SIGTERM. Call this before starting any
  /// thread.
  static Result<Background> fork();

  /// Leaves the session and every inherited descriptor, which would keep a pipe or a CI step open.
  void detach();
  [[nodiscard]] bool is_detached() const { return !parent_; }
  /// Returns what has been written to standard error since `detach`.
  [[nodiscard]] static std::string messages();

 private:
  explicit Background(UniqueFd parent) : parent_(std::move(parent)) {}

  UniqueFd parent_;
};

}  // namespace gputare
