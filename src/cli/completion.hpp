#pragma once

#include <string>

namespace gputare {

std::string bash_completion();
std::string zsh_completion();

}  // namespace gputare
