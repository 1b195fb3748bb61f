#pragma once

#include <string>

namespace gputare {

/// The user's name, or the uid as text.
std::string user_name(unsigned uid);

/// It is false in a rootless container, whose root is an ordinary user of the host.
bool in_host_user_namespace();

/// Whether this is the uid that a user namespace shows for all users that it does not map.
bool is_unmapped(unsigned uid);

/// The user on whose behalf this process acts: under sudo the user who typed it, else its own user.
unsigned invoking_uid();

/// The user whom a benchmark runs as: under `sudo gputare` the one who typed it, else this process's own.
unsigned benchmark_uid();

/// Under `sudo gputare`, only the settings need root. From here on this thread opens and makes files as
/// the user who typed it. The programs that it starts are root's again.
void open_files_as_sudo_user();

/// Becomes the sudo user for good, with their groups, HOME, USER and LOGNAME. Call it between fork and exec.
/// Returns false on failure.
bool become_sudo_user();

}  // namespace gputare
