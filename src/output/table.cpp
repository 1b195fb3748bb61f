#include "output/table.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

std::size_t width_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_a_character));
}

}  // namespace

void Table::add(std::vector<std::string> cells) {
  for (auto& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::render(const Style& style) const {
  std::vector<std::string> headings;
  std::vector<std::size_t> widths;
  for (const auto& column : columns_) {
    headings.push_back(column.heading);
    widths.push_back(width_of(column.heading));
  }
  const auto aligned_cells = [&](const auto& row) {
    return row.size() == columns_.size() ? row.size() : row.size() - 1;
  };
  for (const auto& row : rows_)
    for (std::size_t at = 0; at < aligned_cells(row); ++at)
      widths[at] = std::max(widths[at], width_of(row[at]));

  const auto line_of = [&](std::vector<std::string> row) {
    for (std::size_t at = 0; at < aligned_cells(row); ++at) {
      const std::string padding(widths[at] - width_of(row[at]), ' ');
      row[at] = columns_[at].align == Align::right ? padding + row[at] : row[at] + padding;
    }
    auto line = join(row, "  ");
    line.erase(line.find_last_not_of(' ') + 1);
    return line;
  };
  std::string text = style.paint(Tone::strong, line_of(headings)) + '\n';
  for (const auto& row : rows_) text += line_of(row) + '\n';
  return text;
}

}  // namespace gputare
