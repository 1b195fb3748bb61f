#pragma once

#include <string_view>

namespace gputare {

/// One printable line on standard error. It is dropped if it would have to wait, as no restore may.
void log_line(std::string_view text);

}  // namespace gputare
