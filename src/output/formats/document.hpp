#pragma once

// The content of a page, whether it is written as HTML or as Markdown. All text is plain, and the writers
// escape it.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "output/json.hpp"
#include "output/style.hpp"
#include "output/table.hpp"

namespace gputare::output {

struct Heading {
  std::string text;
  /// A major heading starts a part that has headings of its own.
  bool is_major = false;
};

struct Paragraph {
  std::string text;
  /// A paragraph with a tone is set off as a call-out.
  std::optional<Tone> tone;
  std::string next_step;
};

/// A line to paste, such as a command.
struct Code {
  std::string text;
};

/// A few numbers that are shown large.
struct KeyFigures {
  struct Item {
    std::string label;
    std::string value;
    std::string remark;
  };

  std::vector<Item> items;
};

/// An x-y plot. Markdown leaves it out, so a table should have its numbers too.
struct Plot {
  struct Axis {
    /// The label includes the unit, as in "Clock (MHz)".
    std::string label;
    /// Names for the positions 0, 1, 2 and so on, in place of numbers. On the y axis they run from the top.
    std::vector<std::string> categories;
    bool from_zero = false;
  };
  struct Interval {
    double low = 0;
    double high = 0;
  };
  struct Point {
    double x = 0;
    double y = 0;
    std::optional<Interval> x_interval;
    std::optional<Interval> y_interval;
    /// The label is shown when the mouse is over the point.
    std::string label;
    /// A tone takes the place of the series' colour.
    std::optional<Tone> tone;
  };
  enum class Look { points, line, joined_points };
  struct Series {
    std::string name;
    std::vector<Point> points;
    Look look = Look::points;
  };
  enum class On { x, y };
  /// A reference line, where that axis has `value`.
  struct Line {
    On axis = On::y;
    double value = 0;
    std::string label;
  };
  struct Band {
    On axis = On::y;
    Interval range;
    std::string label;
    Tone tone = Tone::faint;
  };

  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
  std::vector<Line> lines;
  std::vector<Band> bands;
};

/// A run's timelines, as `add_timelines` makes them.
struct TimelineCharts {
  Json json;
  /// What Markdown shows instead.
  std::vector<std::string> sparklines;
};

/// The series of `gputare history`, which page/history.js draws. Markdown leaves them out.
struct HistoryCharts {
  Json json;
};

/// Plots that follow each other stand side by side where there is room.
using Block = std::variant<Heading, Paragraph, Code, KeyFigures, Table, Plot, TimelineCharts, HistoryCharts>;

struct Document {
  /// What was done: "gputare compare".
  std::string title;
  /// The answer, in a few words: "3.1% slower".
  std::string headline;
  Tone tone = Tone::strong;
  /// One sentence under it.
  std::string explanation;
  bool simulated = false;
  std::vector<Block> blocks;
};

/// Adds a heading and its table, unless the table has no rows.
void add_section(Document& document, std::string heading, Table table);

/// Gives the text a capital first letter, for a headline or a sentence.
std::string capitalized(std::string_view text);

/// A tone's name in the page's style sheet and script.
std::string_view tone_name(Tone tone);

/// One page that needs no other file and no network.
std::string to_html(const Document& document);

/// GitHub drops a step's whole summary if it is larger.
constexpr std::size_t most_markdown_bytes = std::size_t{1} << 20U;

/// GitHub's Markdown, without the plots. What does not fit is left out, and a last line says so.
std::string to_markdown(const Document& document, std::size_t most_bytes = most_markdown_bytes);

}  // namespace gputare::output
