#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "output/json.hpp"
#include "output/style.hpp"
#include "output/table.hpp"

// What a page says, whatever it is written as. All text is plain: the writers escape it.

namespace gputare::output {

struct Heading {
  std::string text;
  /// It starts a part that has headings of its own.
  bool is_major = false;
};

struct Paragraph {
  std::string text;
  /// Sets it off as a call-out.
  std::optional<Tone> tone;
  std::string next_step;
};

/// A line to paste, such as a command.
struct Code {
  std::string text;
};

/// A few figures, shown large.
struct KeyFigures {
  struct Item {
    std::string label;
    std::string value;
    std::string remark;
  };

  std::vector<Item> items;
};

/// An x-y plot. Markdown leaves it out, so a table should have its figures too.
struct Plot {
  struct Axis {
    /// With the unit: "Clock (MHz)".
    std::string label;
    /// If there are any, they name the positions 0, 1, 2 ...; on the y axis, from the top.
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
    /// Shown when the point is pointed at.
    std::string label;
    /// In place of its series' colour.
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

/// A run's timelines, as output/exports/timeline_block.hpp makes them.
struct TimelineCharts {
  Json json;
  /// What Markdown shows instead.
  std::vector<std::string> sparklines;
};

/// Plots that follow each other stand side by side where there is room.
using Block = std::variant<Heading, Paragraph, Code, KeyFigures, Table, Plot, TimelineCharts>;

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

/// A heading and its table, unless that has no rows.
void add_section(Document& document, std::string heading, Table table);

/// With a capital letter first, for a headline or a sentence.
std::string capitalized(std::string_view text);

}  // namespace gputare::output
