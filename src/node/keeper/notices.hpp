#pragma once

#include <string>
#include <vector>

#include "base/os/files.hpp"

// STATE/ended-UID-GPU tells a user of a standing lock that ended without their asking. It is theirs, so that
// they can remove it once they have been told.

namespace gputare {

void leave_notice(const Path& state_dir, unsigned uid, const std::string& gpu, const std::string& text);

struct LockNotice {
  std::string gpu;
  /// "your lock at 1410 MHz ended, since ...", printable.
  std::string text;
};

/// Reads this user's, and removes them.
std::vector<LockNotice> take_notices(const Path& state_dir, unsigned uid);

}  // namespace gputare
