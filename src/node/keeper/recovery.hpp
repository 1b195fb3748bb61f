#pragma once

#include <vector>

#include "node/keeper/kept_node.hpp"

// Undoing entries that no keeper holds: abandoned ones, and standing locks.

namespace gputare {

struct Asker {
  unsigned uid = 0;
  /// May end anybody's standing lock.
  bool is_root = false;
};

struct DueEntries {
  std::vector<JournalFile> files;
  /// The locks that the request names and the asker may not end.
  Result<> refusal;
};

DueEntries find_due(const Path& state_dir, const Recover& request, const Asker& asker);

/// Why standing locks are ended before their time. Their owners are told at their next command.
struct Occasion {
  /// It follows "since". If it is empty, only the owner of a lock that gave way is told.
  std::string cause;
  /// Whoever has asked for it needs no notice.
  std::optional<unsigned> asker;
};

/// Root's entries and this user's go back to their stored values. Another's could steer root, so those go to
/// the baseline or the default, as corrupt ones do, and only if `screen` agrees. No user's entry undoes a
/// lock that somebody else has on its GPU.
Result<> undo_entries(const KeptNode& node, const std::vector<JournalFile>& files, const Screen& screen = {},
                      const Occasion& occasion = {});

}  // namespace gputare
