#pragma once

#include <optional>
#include <vector>

#include "node/keeper/kept_node.hpp"

// A standing lock gives way once it has long been idle. The daemon and a lock's minder both see to that.

namespace gputare {

/// Says when the GPUs of standing locks need a look. It loads no driver.
class IdleLooks {
 public:
  /// Those of `files` that are due for one now.
  std::vector<JournalFile> due(std::vector<JournalFile> files);

 private:
  std::optional<Time> last_look_;
};

/// Takes that look, and notes which are in use. Returns those that must give way.
std::vector<JournalFile> look_at_idle_locks(const KeptNode& node, std::vector<JournalFile> files);

}  // namespace gputare
