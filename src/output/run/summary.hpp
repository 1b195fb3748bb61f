#pragma once

#include <string>
#include <vector>

#include "output/run/timeline.hpp"
#include "output/style.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// A run's summary for a terminal, whatever the outcome: the verdict, why, and what to do about it. It ends
/// in a newline.
std::string render_summary(const Summary& summary, const Style& style, const Timeline& timeline = {});

/// A run's summary as one JSON document, which ends in a newline.
std::string summary_json(const Summary& summary);

/// These two tell of the one phase in a summary from `Judge::finish_early`. The JSON is one line without its
/// newline.
std::string early_verdict_text(const Summary& summary);
std::string early_verdict_json(const Summary& summary);

enum class Glyphs { blocks, ascii };

/// Chooses blocks where the locale is UTF-8.
Glyphs glyphs_of_locale();

/// One column of a sparkline, for a height from 0 to 1.
std::string_view spark_glyph(double height, Glyphs glyphs);

struct Sparkline {
  std::string_view label;
  /// "▇▇▂▇  705 to 1410 MHz". A blank is a gap.
  std::string text;
};

/// Draws the judged GPUs over the command's time. A column shows their lowest clock, utilization and power,
/// and their highest temperature, on a scale from zero. A run under two seconds gets no sparklines.
std::vector<Sparkline> draw_sparklines(const Summary& summary, const Timeline& timeline, Glyphs glyphs);

}  // namespace gputare
