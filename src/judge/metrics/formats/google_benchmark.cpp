// Google Benchmark's --benchmark_out, as JSON.

#include <algorithm>
#include <array>
#include <map>

#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "judge/metrics/formats.hpp"

namespace gputare::formats {
namespace {

constexpr std::size_t longest_error_message = 200;

/// Google Benchmark gives a case that failed a time of zero.
std::optional<Error> failure_in(const Document& row) {
  if (member(row, "error_occurred") != true) return std::nullopt;
  const std::string message = text_member(row, "error_message").substr(0, longest_error_message);
  return Error{message.empty() ? "the case failed" : "the case failed: " + printable(message),
               "mend it, or leave it out with --benchmark_filter"};
}

Result<double> median_time(const std::vector<const Document*>& rows) {
  std::vector<double> times;
  times.reserve(rows.size());
  for (const Document* row : rows) {
    if (const auto failure = failure_in(*row)) return fail(*failure);
    auto time = number_of(member(*row, "real_time"));
    if (!time) return time;
    times.push_back(*time);
  }
  return median_of(std::move(times));
}

std::vector<Metric> google_benchmark_cases(const ResultFile& file) {
  // With --benchmark_report_aggregates_only there are no repetitions.
  constexpr std::array<std::string_view, 3> best_first{"", "median", "mean"};
  using Rows = std::array<std::vector<const Document*>, best_first.size()>;
  std::vector<std::string> order;
  std::map<std::string, Rows> cases;
  for (const Document& row : member(file.document(), "benchmarks")) {
    const auto kind = static_cast<std::size_t>(
        std::ranges::find(best_first, text_member(row, "aggregate_name")) - best_first.begin());
    const bool is_timed = row.contains("real_time") && member(row, "skipped") != true;
    if (kind == best_first.size() || (!is_timed && !failure_in(row))) continue;
    const auto [known, is_new] =
        cases.try_emplace(text_member(row, row.contains("run_name") ? "run_name" : "name"));
    if (is_new) order.push_back(known->first);
    known->second.at(kind).push_back(&row);
  }
  std::vector<Metric> metrics;
  metrics.reserve(order.size());
  for (const std::string& name : order) {
    const auto& best = *std::ranges::find_if(cases.at(name), [](const auto& some) { return !some.empty(); });
    metrics.push_back(case_metric(name, median_time(best), text_member(*best.front(), "time_unit")));
    if (std::ranges::any_of(best, [](const Document* row) { return failure_in(*row).has_value(); }))
      metrics.back().flaw = Flaw::unfinished_work;
  }
  return metrics;
}

/// The row that a pointer leads into.
const Document* row_at(const Document& document, std::string_view pointer) {
  const auto keys = split(pointer.substr(1), '/');
  const Document& rows = member(document, "benchmarks");
  if (keys.size() != 3 || keys[0] != "benchmarks" || !rows.is_array()) return nullptr;
  const auto index = parse_integer<std::size_t>(keys[1]);
  return index && *index < rows.size() ? &rows[*index] : nullptr;
}

void describe_google_benchmark_key(const Document& document, std::string_view pointer, Metric& metric) {
  const Document* const row = row_at(document, pointer);
  if (row == nullptr) return;
  // The row of a coefficient of variation has a time's keys, and ratios in them.
  if ((pointer.ends_with("/real_time") || pointer.ends_with("/cpu_time")) &&
      text_member(*row, "aggregate_unit") != "percentage")
    metric.unit = text_member(*row, "time_unit");
  if (const auto failure = failure_in(*row)) {
    metric.value.reset();
    mark_unfinished(metric, *failure);
  }
}

}  // namespace

const Format google_benchmark{
    .tool = "Google Benchmark", .cases = google_benchmark_cases, .describe = describe_google_benchmark_key};

}  // namespace gputare::formats
