#include "base/text.hpp"

#include <fmt/format.h>

#include "experiment/sweep/output.hpp"
#include "experiment/sweep/wording.hpp"
#include "report/table.hpp"

namespace gputare::sweep {
namespace {

std::string table_text(const exports::Table& points, const Style& style) {
  std::vector<Table::Column> columns;
  columns.reserve(points.columns.size());
  for (const auto& [heading, is_numeric] : points.columns)
    columns.push_back({printable(heading), is_numeric ? Table::Align::right : Table::Align::left});
  Table table{std::move(columns)};
  for (const auto& row : points.rows) {
    std::vector<std::string> cells;
    cells.reserve(row.size());
    for (const exports::Cell& cell : row) cells.push_back(cell.text);
    table.add(std::move(cells));
  }
  return table.render(style);
}

std::string paragraph_text(const exports::Paragraph& paragraph, const Style& style) {
  const auto words = printable(paragraph.text);
  return (paragraph.tone ? style.paint(*paragraph.tone, words) : words) + '\n' +
         (paragraph.next_step.empty() ? "" : fmt::format("  next: {}\n", printable(paragraph.next_step)));
}

}  // namespace

std::string study_text(const Study& study, const Style& style) {
  if (!study.verdict) return "";
  std::string text = fmt::format("{}{}: {}\n", style.paint(tone_of(study), name_of(*study.verdict)),
                                 study.simulated ? " (simulated)" : "", printable(extent_text(study)));
  if (!study.points.empty()) text += '\n' + table_text(points_table(study), style) + '\n';
  for (const auto& paragraphs : {answers(study), caveats(study)})
    for (const auto& paragraph : paragraphs) text += paragraph_text(paragraph, style);
  text += style.paint(Tone::faint, "records: " + printable(study.folder)) + '\n';
  if (const auto flag = flag_to_use(study)) text += "use: " + style.paint(Tone::strong, *flag) + '\n';
  return text;
}

}  // namespace gputare::sweep
