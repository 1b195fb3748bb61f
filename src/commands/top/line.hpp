#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "output/style.hpp"

// The widths here are the terminal's columns, as the C library's locale counts them.

namespace gputare::top {

/// One line of the screen. Whatever is added to it is made printable, so nobody's text can steer a terminal.
class Line {
 public:
  struct Piece {
    std::string text;
    std::optional<Tone> tone;

    bool operator==(const Piece&) const = default;
  };

  Line() = default;
  explicit Line(std::string_view text, std::optional<Tone> tone = {}) { add(text, tone); }

  Line& add(std::string_view text, std::optional<Tone> tone = {});
  Line& add(const Line& more);
  /// Adds blanks up to this width.
  Line& pad_to(std::size_t width);
  /// If the line is wider than this, its end is replaced by two dots.
  Line& cut_to(std::size_t width);

  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  /// The line for a stream, without blanks at its end.
  [[nodiscard]] std::string text(const Style& style = {}) const;

  bool operator==(const Line&) const = default;

 private:
  std::vector<Piece> pieces_;
  std::size_t width_ = 0;
};

/// A table whose first row is its heading. Each column is as wide as its widest cell.
class Grid {
 public:
  struct Column {
    std::string heading;
    bool is_numeric = false;
    /// A column of readings has room for the usual ones from the start, so that the table stands still.
    std::size_t least_width = 0;
  };

  explicit Grid(std::vector<Column> columns);

  void add(std::vector<Line> cells);
  [[nodiscard]] std::vector<Line> lines() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<Line>> rows_;
};

/// Breaks `text` at blanks. It starts after `lead`, and its further lines are indented.
std::vector<Line> wrapped(Line lead, std::string_view text, std::size_t width);

}  // namespace gputare::top
