#pragma once

#include <string>
#include <string_view>

#include "base/os/files.hpp"

namespace gputare::nvidia {

/// Whether the rules that `sudo -ll` has listed let their user run a command as root with no password.
/// What is not understood counts against it.
bool needs_no_password(std::string_view listing, const Path& program, const std::string& arguments);

}  // namespace gputare::nvidia
