#include "judge/metrics/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "judge/metrics/numerals.hpp"
#include "record/logs/cells.hpp"

namespace gputare {
namespace {

using Cells = std::vector<std::string_view>;

constexpr std::size_t most_lines_above_a_header = 200;
constexpr std::size_t most_table_cells = 1'000'000;

bool is_filled(std::string_view cell) { return !cell.empty(); }

/// A line's cells, without the empty ones at its end. A title, a comment or a rule has none.
Cells cells_of(std::string_view line, char separator) {
  Cells cells;
  if (line.starts_with("# ") || line.find_first_not_of("|-: \t") == std::string_view::npos) return cells;
  logs::split_cells(line, separator, cells);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  const auto filled = std::ranges::count_if(cells, is_filled);
  // A row whose figures are all missing still has its separators.
  const bool is_a_bare_row = filled == 1 && starts_as_a_number(cells.front()) && line.ends_with(separator);
  if (filled < 2 && !is_a_bare_row) cells.clear();
  return cells;
}

/// The header is the first line of words that has a row of numbers below it.
std::optional<std::size_t> find_header(std::span<const std::string_view> lines, char separator) {
  Cells above;
  std::size_t place = 0;
  for (std::size_t at = 0; at < std::min(lines.size(), most_lines_above_a_header); ++at) {
    Cells cells = cells_of(lines[at], separator);
    if (cells.empty()) continue;
    const bool lacks_figures = cells.size() < above.size() && lines[at].ends_with(separator);
    const bool has_figures = std::ranges::any_of(cells, starts_as_a_number) || is_no_figure(cells.back());
    if (cells.size() <= above.size() && (has_figures || lacks_figures)) return place;
    if (starts_as_a_number(*std::ranges::find_if(cells, is_filled))) return std::nullopt;
    above = std::move(cells);
    place = at;
  }
  return std::nullopt;
}

std::string text_of_cell(std::string_view cell) {
  std::string text{cell};
  for (auto at = text.find("\"\""); at != std::string::npos; at = text.find("\"\"", at + 1))
    text.erase(at, 1);
  return text;
}

Result<std::optional<ResultTable>> read_table(std::span<const std::string_view> lines, std::size_t header_at,
                                              char separator) {
  const Cells header = cells_of(lines[header_at], separator);
  const auto below_headings = [&](Cells cells) {
    cells.resize(header.size());
    std::vector<std::string> kept;
    for (std::size_t column = 0; column < header.size(); ++column)
      if (is_filled(header[column])) kept.push_back(text_of_cell(cells[column]));
    return kept;
  };
  ResultTable table{below_headings(header)};
  for (std::size_t at = header_at + 1; at < lines.size(); ++at) {
    const Cells cells = cells_of(lines[at], separator);
    if (cells.empty() || cells == header) continue;
    if (cells.size() > header.size())
      return fail(fmt::format("line {} has {} cells, but the header in line {} has {}", at + 1, cells.size(),
                              header_at + 1, header.size()),
                  "keep one table in a file");
    if (table.rows.size() * header.size() > most_table_cells)
      return fail(fmt::format("its table has more than {} cells", most_table_cells),
                  "have the command write a summary without each sample");
    table.rows.push_back(below_headings(cells));
  }
  use_decimal_points(table, separator);
  return table;
}

}  // namespace

bool is_no_figure(std::string_view cell) {
  return logs::said_to_be_missing(cell) || cell == "inf" || cell == "-inf";
}

Result<std::optional<ResultTable>> find_table(std::string_view text) {
  const auto lines = split(text, '\n');
  std::size_t first_header = lines.size();
  char separator = ',';
  // The cells may hold the other separators, but then the header that those find comes later.
  for (const char candidate : {'|', '\t', ';', ','}) {
    const auto header = find_header(lines, candidate);
    if (!header || *header >= first_header) continue;
    first_header = *header;
    separator = candidate;
  }
  if (first_header == lines.size()) return std::nullopt;
  return read_table(lines, first_header, separator);
}

}  // namespace gputare
