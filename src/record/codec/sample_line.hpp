#pragma once

#include <optional>
#include <string_view>

#include "record/model/event.hpp"

namespace gputare {

/// Reads a `sample`, `samples` or `mark` event that is written exactly as `encode` writes it. Those are
/// nearly all of a record, and the JSON library takes many times as long for them. Any other line gives
/// nothing, and is left to the library.
std::optional<Event> read_sample_line(std::string_view line);

}  // namespace gputare
