#pragma once

#include <string>

#include "output/style.hpp"
#include "output/timeline.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// For a terminal, whatever the outcome: the verdict, why, and what to do about it. Ends in a newline.
std::string render_summary(const Summary& summary, const Style& style, const Timeline& timeline = {});

/// One JSON document. Ends in a newline.
std::string summary_json(const Summary& summary);

}  // namespace gputare
