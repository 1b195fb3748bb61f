#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "base/result.hpp"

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

}  // namespace gputare
