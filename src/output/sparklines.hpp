#pragma once

#include <string>
#include <vector>

#include "output/timeline.hpp"

namespace gputare {

enum class Glyphs { blocks, ascii };

/// Blocks where the locale is UTF-8.
Glyphs glyphs_of_locale();

struct Sparkline {
  std::string_view label;
  /// "▇▇▂▇  705 to 1410 MHz". A blank is a gap.
  std::string text;
};

/// Over CMD's time and the judged GPUs. A column shows their lowest clock, utilization and power, and their
/// highest temperature, on a scale from zero. A run under two seconds has none.
std::vector<Sparkline> draw_sparklines(const Summary& summary, const Timeline& timeline, Glyphs glyphs);

}  // namespace gputare
