#include "output/table.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_a_character));
}

}  // namespace

std::string to_terminal(const Table& table, const Style& style) {
  const auto& columns = table.columns;
  std::vector<std::string> headings;
  std::vector<std::size_t> widths;
  widths.reserve(columns.size());
  for (const auto& column : columns)
    widths.push_back(width_of(headings.emplace_back(printable(column.heading))));
  std::vector<std::vector<std::string>> rows;
  for (const auto& cells : table.rows) {
    auto& row = rows.emplace_back();
    for (const Cell& cell : cells) row.push_back(printable(cell.text));
  }
  const auto aligned_cells = [&](const auto& row) {
    return row.size() == columns.size() ? row.size() : row.size() - 1;
  };
  for (const auto& row : rows)
    for (std::size_t at = 0; at < aligned_cells(row); ++at)
      widths[at] = std::max(widths[at], width_of(row[at]));

  const auto line_of = [&](std::vector<std::string> row) {
    for (std::size_t at = 0; at < aligned_cells(row); ++at) {
      const std::string padding(widths[at] - width_of(row[at]), ' ');
      row[at] = columns[at].is_numeric ? padding + row[at] : row[at] + padding;
    }
    auto line = join(row, "  ");
    line.erase(line.find_last_not_of(' ') + 1);
    return line;
  };
  std::string text = style.paint(Tone::strong, line_of(headings)) + '\n';
  for (const auto& row : rows) text += line_of(row) + '\n';
  return text;
}

}  // namespace gputare
