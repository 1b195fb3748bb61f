#pragma once

#include "output/exports/document.hpp"
#include "output/timeline.hpp"

namespace gputare::output {

/// What page/timelines.js draws: the GPUs, those with the gravest findings first, and what is shaded on them.
TimelineCharts timeline_block(const Summary& summary, const Timeline& timeline);

}  // namespace gputare::output
