#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "output/formats/document.hpp"
#include "output/formats/escape.hpp"

namespace gputare::output {
namespace {

constexpr std::size_t most_markdown_rows = 100;
constexpr std::size_t most_markdown_text = 2000;
constexpr std::string_view cut_short_notice = "*The rest does not fit here. `--html` has all of it.*\n\n";

std::string prose(std::string_view text) { return markdown_text(shortened(text, most_markdown_text)); }

std::string_view sign_of(std::optional<Tone> tone) {
  if (tone == Tone::good) return "✅ ";
  if (tone == Tone::bad) return "❌ ";
  return tone == Tone::doubtful ? "⚠️ " : "";
}

std::string markdown_of(const Heading& heading) {
  return (heading.is_major ? "## " : "### ") + prose(heading.text) + '\n';
}

std::string markdown_of(const Paragraph& paragraph) {
  const std::string next = paragraph.next_step.empty() ? "" : "<br>Next: " + prose(paragraph.next_step);
  return fmt::format("{}{}{}{}\n", paragraph.tone ? "> " : "", sign_of(paragraph.tone), prose(paragraph.text),
                     next);
}

// Code is a span and not a fenced block, since GitHub's runner takes an output line that starts with :: for a
// command.
std::string markdown_of(const Code& code) {
  const std::string text = printable(shortened(code.text, most_markdown_text));
  std::string ticks = "`";
  while (text.find(ticks) != std::string::npos) ticks += '`';
  return fmt::format("{0} {1} {0}\n", ticks, text);
}

std::string markdown_row(std::span<const Cell> cells) {
  std::string line = "|";
  for (const Cell& cell : cells) {
    const std::string text = prose(cell.text);
    const bool stands_out = cell.tone && cell.tone != Tone::faint && !text.empty();
    line += stands_out ? fmt::format(" **{}** |", text) : fmt::format(" {} |", text);
  }
  return line + '\n';
}

std::string markdown_of(const Table& table) {
  if (table.rows.empty()) return "";
  std::vector<Cell> headings;
  headings.reserve(table.columns.size());
  std::string rule = "|";
  for (const auto& column : table.columns) {
    headings.emplace_back(column.heading);
    rule += column.is_numeric ? "--:|" : "---|";
  }
  std::string text = markdown_row(headings) + rule + '\n';
  const std::size_t shown = std::min(table.rows.size(), most_markdown_rows);
  for (const auto& row : std::span{table.rows}.first(shown)) text += markdown_row(row);
  if (shown < table.rows.size()) text += fmt::format("\n*And {} more rows.*\n", table.rows.size() - shown);
  return text;
}

std::string markdown_of(const KeyFigures& figures) {
  std::string text;
  for (const auto& [label, value, remark] : figures.items)
    text += fmt::format("- {}: **{}**{}\n", prose(label), prose(value),
                        remark.empty() ? "" : ", " + prose(remark));
  return text;
}

std::string markdown_of(const Plot& /*plot*/) { return ""; }
std::string markdown_of(const HistoryCharts& /*charts*/) { return ""; }

std::string markdown_of(const TimelineCharts& charts) {
  return charts.sparklines.empty() ? "" : fmt::format("```text\n{}\n```\n", join(charts.sparklines, "\n"));
}

}  // namespace

std::string to_markdown(const Document& document, std::size_t most_bytes) {
  std::string text;
  const auto add = [&](const std::string& piece) {
    const bool fits = text.size() + piece.size() + 1 + cut_short_notice.size() <= most_bytes;
    if (fits) text += piece + '\n';
    return fits;
  };
  bool whole = add(fmt::format("## {}{}: {}{}\n", sign_of(document.tone), prose(document.title),
                               prose(document.headline), document.simulated ? " (simulated)" : ""));
  if (!whole) return "";
  if (!document.explanation.empty()) whole = add(prose(document.explanation) + '\n');
  // A heading is held back until its section has content, since Markdown leaves out a section of only plots.
  std::string heading;
  for (auto block = document.blocks.begin(); whole && block != document.blocks.end(); ++block) {
    const std::string piece = std::visit([](const auto& each) { return markdown_of(each); }, *block);
    if (std::holds_alternative<Heading>(*block)) {
      heading = piece + '\n';
    } else if (!piece.empty()) {
      whole = add(std::exchange(heading, "") + piece);
    }
  }
  if (!whole) text += cut_short_notice;
  return text;
}

}  // namespace gputare::output
