#pragma once

#include <string>
#include <string_view>
#include <vector>

// Records and CI logs are shown to other people, and command lines hold passwords and keys.

namespace gputare {

/// Returns the command with *** in place of each secret: the value of a flag, variable, header or JSON key
/// whose name says that it is one, a password in a URL, and a key of a well-known shape. A word may be a line
/// of shell.
std::vector<std::string> masked(std::vector<std::string> words);

/// Masks the secrets in one line of shell.
std::string masked_line(std::string_view line);

/// "python" for "/usr/bin/python train.py".
std::string program_name(std::string_view command);

}  // namespace gputare
