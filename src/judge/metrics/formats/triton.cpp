// The CSV of Triton's perf_report: a column for each of `x_names`, and then one for each line of the plot.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "base/text.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::formats {
namespace {

struct PlotLine {
  std::string_view name;
  /// The plot's `ylabel`, which later versions add to each line's name: "Triton (GB/s)".
  std::optional<std::string_view> label;
};

PlotLine plot_line(std::string_view heading) {
  if (!heading.ends_with(')')) return {heading};
  // The label may have brackets of its own: "Triton (Time (ms))".
  std::size_t open = heading.size() - 1;
  for (int depth = 1; depth > 0 && open > 0;) {
    --open;
    if (heading[open] == ')') ++depth;
    if (heading[open] == '(') --depth;
  }
  if (open == 0) return {heading};
  const auto label = heading.substr(open + 1, heading.size() - open - 2);
  // In earlier versions the brackets are part of the name: "Triton (FP16)".
  const bool is_a_label = label.empty() || label == "%" || label.ends_with(')') ||
                          meaning_in(label) != Meaning::unknown || !unit_at_start(label).empty();
  return is_a_label ? PlotLine{trim(heading.substr(0, open)), label} : PlotLine{heading};
}

std::string_view unit_in_label(std::string_view label) {
  return label.ends_with(')') ? label.substr(0, label.size() - 1).substr(label.rfind('(') + 1) : label;
}

/// Whether a cell is a word or a round number, as an argument is and a measurement seldom is.
bool looks_chosen(std::string_view cell) {
  const auto number = parse_real(cell);
  return !number || *number == std::round(*number) || cell.ends_with("000");
}

bool is_an_argument(const ResultTable& table, std::size_t column) {
  constexpr auto providers = std::to_array<std::string_view>({"triton", "torch", "cublas", "rocblas"});
  const std::string heading = lower_case(table.headings[column]);
  // The arguments are passed by keyword, so their headings are Python's identifiers.
  const auto is_of_an_identifier = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return std::ranges::all_of(heading, is_of_an_identifier) && std::ranges::count(providers, heading) == 0 &&
         std::ranges::all_of(table.rows, [&](const auto& row) { return looks_chosen(row[column]); }) &&
         !std::ranges::all_of(table.rows, [&](const auto& row) { return is_no_figure(row[column]); });
}

std::size_t first_line_column(const ResultTable& table) {
  const std::size_t last = table.headings.size() - 1;
  for (std::size_t column = 1; column <= last; ++column)
    if (plot_line(table.headings[column]).label) return column;
  // Without labels, the file does not say where its arguments end, and only their values can tell.
  std::size_t column = 1;
  while (column < last && is_an_argument(table, column)) ++column;
  return column;
}

std::string arguments_of(const ResultTable& table, const std::vector<std::string>& row, std::size_t count) {
  std::vector<std::string> arguments;
  for (std::size_t column = 0; column < count; ++column) {
    // pandas writes 1024 as 1024.000000.
    const auto number = parse_real(row[column]);
    arguments.push_back(table.headings[column] + '=' + (number ? fmt::format("{}", *number) : row[column]));
  }
  return join(arguments, " ");
}

std::vector<Metric> triton_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  if (!file.table) return metrics;
  const ResultTable& table = *file.table;
  const std::size_t first = first_line_column(table);
  for (std::size_t column = first; column < table.headings.size(); ++column) {
    const auto is_a_word = [&](const auto& row) {
      return !parse_real(row[column]) && !is_no_figure(row[column]);
    };
    if (std::ranges::all_of(table.rows, is_a_word)) {
      // Beside labelled lines this is a column of notes. Otherwise it shows another tool's table.
      if (plot_line(table.headings[first]).label) continue;
      return {};
    }
    const auto [line, label] = plot_line(table.headings[column]);
    const bool is_a_rate = meaning_in(label.value_or(line)) == Meaning::rate;
    for (const auto& row : table.rows) {
      // A benchmark returns NaN or an infinity for a case that it skips.
      if (is_no_figure(row[column])) continue;
      metrics.push_back(case_metric(fmt::format("{}/{}", line, arguments_of(table, row, first)),
                                    parse_real(row[column]), std::string{unit_in_label(label.value_or(""))},
                                    is_a_rate ? Better::higher : Better::lower));
    }
  }
  return metrics;
}

}  // namespace

const Format triton{"Triton's perf_report", triton_cases};

}  // namespace gputare::formats
