#pragma once

#include <string>

#include "output/style.hpp"
#include "output/timeline.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// A run's summary for a terminal, whatever the outcome: the verdict, why, and what to do about it. It ends
/// in a newline.
std::string render_summary(const Summary& summary, const Style& style, const Timeline& timeline = {});

/// A run's summary as one JSON document, which ends in a newline.
std::string summary_json(const Summary& summary);

}  // namespace gputare
