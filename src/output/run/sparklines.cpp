#include <fmt/format.h>

#include <cmath>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "output/run/summary.hpp"
#include "output/run/wording.hpp"

namespace gputare {
namespace {

constexpr std::size_t spark_columns = 40;
constexpr Seconds shortest_sparkline = 2s;
constexpr auto block_glyphs = std::to_array<std::string_view>({"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"});
constexpr auto ascii_glyphs = std::to_array<std::string_view>({"_", ".", ":", "-", "=", "+", "*", "#"});

struct Spark {
  std::string_view label;
  std::string_view channel;
  /// Trouble is a dip in some channels, and a peak in others.
  bool shows_lowest;
};

constexpr std::array sparks{Spark{"clock", "clock", true}, Spark{"busy", "busy", true},
                            Spark{"power", "power", true}, Spark{"heat", "temperature", false}};

using SparkColumns = std::array<Extent, spark_columns>;

/// A value holds until the next one, or until a gap.
void add_to_columns(SparkColumns& columns, const GpuTimeline& gpu, std::size_t channel, Seconds length) {
  constexpr auto count = static_cast<double>(spark_columns);
  const auto place = [&](std::size_t bucket) {
    return std::clamp((gpu.start + gpu.width * static_cast<double>(bucket)) / length * count, 0.0, count);
  };
  Extent held;
  for (std::size_t at = 0; at < gpu.buckets.size(); ++at) {
    const Bucket& bucket = gpu.buckets[at];
    if (!bucket.extents.at(channel).is_empty() || bucket.gaps[channel]) held = bucket.extents.at(channel);
    const auto end = static_cast<std::size_t>(std::ceil(place(at + 1)));
    for (auto column = static_cast<std::size_t>(place(at)); column < end; ++column)
      columns.at(column).widen(held);
    if (bucket.gaps[channel]) held = {};
  }
}

std::string draw_columns(const SparkColumns& columns, bool shows_lowest, const DrawnField& channel,
                         Glyphs glyphs) {
  const auto shown = [&](Extent extent) { return shows_lowest ? extent.low : extent.high; };
  Extent all;
  for (const Extent extent : columns) all.widen(extent);
  if (all.is_empty()) return "";

  // The scale starts at zero, lest noise look like a collapse. Rounding down keeps a shallow dip.
  std::string text;
  for (const Extent extent : columns) {
    const double height = all.high > 0 && !extent.is_empty() ? shown(extent) / all.high : 0;
    text += extent.is_empty() ? " " : spark_glyph(height, glyphs);
  }
  const std::string low = fmt::format("{:.0f}", all.low);
  const std::string high = fmt::format("{:.0f}", all.high);
  const std::string_view unit = glyphs == Glyphs::ascii && channel.unit == "°C" ? "C" : channel.unit;
  return fmt::format("{}  {}{}{}", text, low == high ? low : low + " to " + high, unit == "%" ? "" : " ",
                     unit);
}

}  // namespace

std::string_view spark_glyph(double height, Glyphs glyphs) {
  const auto& levels = glyphs == Glyphs::blocks ? block_glyphs : ascii_glyphs;
  return levels.at(static_cast<std::size_t>(std::clamp(height * 7 + 0.1, 0.0, 7.0)));
}

Glyphs glyphs_of_locale() {
  for (const char* const name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = lower_case(environment_variable(name).value_or(""));
    if (!locale.empty())
      return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos
                 ? Glyphs::blocks
                 : Glyphs::ascii;
  }
  return Glyphs::ascii;
}

std::vector<Sparkline> draw_sparklines(const Summary& summary, const Timeline& timeline, Glyphs glyphs) {
  const Seconds length = command_length(summary);
  if (length < shortest_sparkline) return {};
  const JudgedGpus judged{summary};
  std::vector<Sparkline> lines;
  for (const Spark& spark : sparks) {
    const auto* const channel = std::ranges::find(channels, spark.channel, &DrawnField::name);
    SparkColumns columns;
    for (const GpuTimeline& gpu : timeline.gpus)
      if (judged.find(gpu.node, gpu.uuid) != nullptr)
        add_to_columns(columns, gpu, static_cast<std::size_t>(channel - channels.data()), length);
    if (auto text = draw_columns(columns, spark.shows_lowest, *channel, glyphs); !text.empty())
      lines.push_back({spark.label, std::move(text)});
  }
  return lines;
}

}  // namespace gputare
