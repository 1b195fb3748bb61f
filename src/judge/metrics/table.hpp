#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace gputare {

struct ResultTable {
  std::vector<std::string> headings;
  /// Each row has a cell for each heading.
  std::vector<std::vector<std::string>> rows;
};

/// Whether a cell is empty, or holds a word such as NaN in place of a number.
bool is_no_figure(std::string_view cell);

/// Finds a table of numbers in a text: CSV as a program or a spreadsheet saves it, or Markdown. Titles, notes
/// and columns without a heading are left out. It is an error if a row is wider than the header.
Result<std::optional<ResultTable>> find_table(std::string_view text);

}  // namespace gputare
