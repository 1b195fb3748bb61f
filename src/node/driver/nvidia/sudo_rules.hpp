#pragma once

#include <string>
#include <string_view>

#include "base/os/files.hpp"

namespace gputare::nvidia {

/// Whether the rules that `sudo -ll` has listed let their user run a command as root with no password. A rule
/// that is not understood counts as a refusal.
bool needs_no_password(std::string_view listing, const Path& program, const std::string& arguments);

}  // namespace gputare::nvidia
