#pragma once

#include <string>

namespace gputare {

/// The user's name, or the uid as text.
std::string user_name(unsigned uid);

/// On whose behalf this process acts: under sudo the user who typed it, else its own user.
unsigned invoking_uid();

}  // namespace gputare
