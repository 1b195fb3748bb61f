#pragma once

#include <optional>
#include <vector>

#include "base/os/signals.hpp"
#include "node/keeper/kept_node.hpp"
#include "record/model/message.hpp"

// Ends a standing lock when its time is up, or when it has long been idle and somebody waits. The daemon does
// that for its own locks, and a minder process does it for any other.

namespace gputare {

/// Says when the GPUs of standing locks must be checked for use. It loads no driver.
class IdleCheckTimer {
 public:
  /// Returns those of `files` whose GPUs are due for a check now.
  std::vector<JournalFile> due(std::vector<JournalFile> files);

 private:
  std::optional<Time> last_check_;
};

/// Lists each GPU's processes, and notes the locks that are in use. Returns the entries that must give way.
std::vector<JournalFile> check_idle_locks(const KeptNode& node, std::vector<JournalFile> files);

// A minder is the process that ends one standing lock where there is no daemon. It opens the driver only in
// short-lived children, so that it never keeps a GPU from being reset.

void start_minder(const Mind& orders);

/// Returns once the lock has ended, or a signal has come.
void mind_lock(const Mind& orders, SignalQueue& signals);

}  // namespace gputare
