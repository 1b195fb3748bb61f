#pragma once

#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "node/keeper/kept_node.hpp"

// Undoes the journal entries that no keeper holds, which are abandoned entries and standing locks.

namespace gputare {

struct Asker {
  unsigned uid = 0;
  /// Root may end anybody's standing lock.
  bool is_root = false;
};

struct DueEntries {
  std::vector<JournalFile> files;
  /// An error that lists the locks that the request names and the asker may not end.
  Result<> refusal;
};

DueEntries find_due(const Path& state_dir, const Recover& request, const Asker& asker);

/// Why standing locks are ended before their time. Their owners are told at their next command.
struct EndCause {
  /// The words that follow "since" in the notice. If they are empty, only the owner of a lock that gave way
  /// gets a notice.
  std::string cause;
  /// The user who asked for the locks to end, and so needs no notice.
  std::optional<unsigned> asker;
};

/// Undoes these entries. Root's entries and this user's go back to their stored values. Another user's values
/// could steer root, so those entries go to the baseline or the default, as corrupt entries do, and only if
/// `permits` agrees. No user's entry undoes a lock that somebody else has on its GPU.
Result<> undo_entries(const KeptNode& node, const std::vector<JournalFile>& files,
                      const PermissionCheck& permits = {}, const EndCause& occasion = {});

// A notice, STATE/ended-UID-GPU, tells a user of a standing lock that ended without their asking. The user
// owns the file, and so can remove it after reading it.

void leave_notice(const Path& state_dir, unsigned uid, const std::string& gpu, const std::string& text);

struct LockNotice {
  std::string gpu;
  /// A printable text such as "your lock at 1410 MHz has ended, since ...".
  std::string text;
};

/// Reads this user's notices, and removes them.
std::vector<LockNotice> take_notices(const Path& state_dir, unsigned uid);

}  // namespace gputare
