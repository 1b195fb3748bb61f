#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/style.hpp"

namespace gputare {

struct Cell {
  Cell(std::string words, std::optional<Tone> colour = std::nullopt) : text(std::move(words)), tone(colour) {}
  Cell(const char* words) : text(words) {}

  std::string text;
  /// The page and Markdown show the tone. A terminal does not.
  std::optional<Tone> tone;
};

/// A table for a terminal, a page or Markdown. Its text is plain, and each writer escapes it. A page and
/// Markdown leave out a table without rows and cut a very long one short, so the rows that matter most should
/// come first.
struct Table {
  struct Column {
    std::string heading;
    /// Numbers are aligned to the right.
    bool is_numeric = false;
  };
  /// If no column has a heading, a page shows the table as a list of labels and their values.
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;

  void add(const std::vector<std::string>& cells) { rows.emplace_back(cells.begin(), cells.end()); }
};

/// Aligns the columns under their headings. The last cell of a row that has too few may run on.
std::string to_terminal(const Table& table, const Style& style);

}  // namespace gputare
