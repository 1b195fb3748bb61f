#include "output/exports/terminal.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "output/table.hpp"

namespace gputare::exports {

std::string to_terminal(const Table& table, const Style& style) {
  using Aligned = gputare::Table;
  std::vector<Aligned::Column> columns;
  columns.reserve(table.columns.size());
  for (const auto& [heading, is_numeric] : table.columns)
    columns.push_back({printable(heading), is_numeric ? Aligned::Align::right : Aligned::Align::left});
  Aligned aligned{std::move(columns)};
  for (const auto& row : table.rows) {
    std::vector<std::string> cells(row.size());
    std::ranges::transform(row, cells.begin(), &Cell::text);
    aligned.add(std::move(cells));
  }
  return aligned.render(style);
}

}  // namespace gputare::exports
