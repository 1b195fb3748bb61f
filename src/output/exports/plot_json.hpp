#pragma once

#include <string>
#include <string_view>

#include "output/exports/document.hpp"

namespace gputare::exports {

/// Its name in the page's style sheet and script.
std::string_view tone_name(Tone tone);

/// What page/plots.js draws. A point that is not finite is left out.
std::string plot_json(const Plot& plot);

}  // namespace gputare::exports
