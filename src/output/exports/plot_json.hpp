#pragma once

#include <string>
#include <string_view>

#include "output/exports/document.hpp"

namespace gputare::output {

/// A tone's name in the page's style sheet and script.
std::string_view tone_name(Tone tone);

/// What page/plots.js draws. A point that is not finite is left out.
Json plot_json(const Plot& plot);

}  // namespace gputare::output
