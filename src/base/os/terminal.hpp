#pragma once

#include <cstddef>
#include <optional>

namespace gputare {

/// Whether the stream is a terminal, and neither NO_COLOR nor TERM=dumb asks for plain text.
bool wants_colour(int fd);

/// The terminal's width, if lines can be redrawn there: it wants colour and we are its foreground job.
std::optional<std::size_t> redrawable_width(int fd);

}  // namespace gputare
