#pragma once

#include <optional>
#include <string_view>

#include "record/model/event.hpp"

namespace gputare {

/// A `sample` event exactly as `encode` writes one. Nearly all that a watching supervisor reads is that, and
/// the JSON library takes several times as long. Any other line gives nothing, and is the library's to judge.
std::optional<Event> read_sample_line(std::string_view line);

}  // namespace gputare
