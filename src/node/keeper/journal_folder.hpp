#pragma once

#include <functional>
#include <string>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"

// The state folder is everybody's, so a folder in it counts only if it is no link, belongs to the user
// that it is named for, and only that user can write to it.

namespace gputare {

/// The state folder outlives a reboot, so what is written there carries this. Empty if it cannot be read.
const std::string& boot_id();

struct JournalFolder {
  Path path;
  unsigned uid = 0;
  UniqueFd fd;
};

SystemResult<JournalFolder> open_journal_folder(const Path& path, unsigned uid);

void for_each_journal_folder(const Path& state_dir, const std::function<void(JournalFolder&)>& visit);

/// STATE/journal-UID, or journal-UID.XXXXXX where somebody else has taken that name.
SystemResult<JournalFolder> make_own_journal_folder(const Path& state_dir);

}  // namespace gputare
