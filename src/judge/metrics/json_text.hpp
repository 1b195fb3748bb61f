#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"

// Result files as programs really write them, made fit for a strict parser.

namespace gputare {

/// The last of the values at the top, of which JSON Lines have many, with bare NaN and Infinity in quotes.
/// The earlier ones leave their newlines, so that a parser counts lines as an editor does.
Result<std::string> last_json_value(std::string_view text);

}  // namespace gputare
