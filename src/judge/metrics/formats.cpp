#include "judge/metrics/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_cases = 10'000;
constexpr std::size_t longest_error_message = 200;

/// No benchmark sends this many requests, so a larger value of "completed" is a date.
constexpr double most_requests = 1e9;

/// Makes a metric that is known to be a time, whatever the name of its case suggests.
Metric time_of_case(std::string name, const Result<double>& value, std::string unit) {
  Metric metric = metric_of(std::move(name), value);
  metric.unit = std::move(unit);
  metric.grounds = Grounds::wording;
  return metric;
}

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

std::vector<Metric> google_benchmark_cases(const Document& rows) {
  // With --benchmark_report_aggregates_only there are no repetitions.
  constexpr std::array<std::string_view, 3> best_first{"", "median", "mean"};
  using Rows = std::array<std::vector<const Document*>, best_first.size()>;
  std::vector<std::string> order;
  std::map<std::string, Rows> cases;
  for (const Document& row : rows) {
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
    metrics.push_back(time_of_case(name, median_time(best), text_member(*best.front(), "time_unit")));
    if (std::ranges::any_of(best, [](const Document* row) { return failure_in(*row).has_value(); }))
      metrics.back().flaw = Flaw::unfinished_work;
  }
  return metrics;
}

const Document* item_with(const Document& list, const std::string& key, std::string_view text) {
  for (const Document& item : list)
    if (text_member(item, key) == text) return &item;
  return nullptr;
}

Result<double> nvbench_time(const Document& state) {
  for (const auto* const tag :
       {"nv/cold/time/gpu/mean", "nv/batch/time/gpu/mean", "nv/cpu_only/time/cpu/mean"}) {
    const Document* const summary = item_with(member(state, "summaries"), "tag", tag);
    const Document* const value =
        summary != nullptr ? item_with(member(*summary, "data"), "name", "value") : nullptr;
    if (value != nullptr) return number_of(member(*value, "value"));
  }
  return fail("it has no mean time");
}

std::vector<Metric> nvbench_cases(const Document& benchmarks) {
  std::vector<Metric> metrics;
  for (const Document& benchmark : benchmarks) {
    for (const Document& state : member(benchmark, "states")) {
      if (member(state, "is_skipped") == true) continue;
      const std::string axes = text_member(state, "name");
      metrics.push_back(time_of_case(text_member(benchmark, "name") + (axes.empty() ? "" : "/") + axes,
                                     nvbench_time(state), "s"));
    }
  }
  return metrics;
}

/// SGLang's results have nearly the same keys, and count too.
bool is_vllm_result(const Document& document) {
  return (document.contains("request_throughput") || document.contains("output_throughput")) &&
         document.contains("total_input_tokens");
}

/// Gives the metric the unit and direction of its key. Returns false if the key is no measure of speed.
bool describe_vllm_key(std::string_view key, Metric& metric) {
  if (key.ends_with("_ms") && !key.starts_with("std_")) {
    metric.unit = "ms";
    return true;
  }
  // InferenceX's fork has a colon after "request_goodput".
  if (key == "request_throughput" || key.starts_with("request_goodput")) {
    metric.unit = "req/s";
  } else if (key == "output_throughput" || key == "total_token_throughput" || key == "input_throughput" ||
             key == "max_output_tokens_per_s") {
    metric.unit = "tok/s";
  } else {
    return false;
  }
  metric.better = Better::higher;
  return true;
}

std::optional<Requests> requests_in(const Document& result) {
  // AIPerf may run for a fixed time, so its number of requests may differ between runs, and only failures
  // count.
  const auto errors = number_of(member(member(result, "error_request_count"), "avg"));
  if (errors && *errors > 0) {
    const double completed = number_of(member(member(result, "request_count"), "avg")).value_or(0);
    return Requests{completed, completed + *errors};
  }
  const auto completed = number_of(member(result, "completed"));
  if (!completed || *completed >= most_requests) return std::nullopt;
  // Older versions of vLLM do not count the failures, and SGLang does not say how many it sent either.
  if (const auto failed = number_of(member(result, "failed")))
    return Requests{*completed, *completed + *failed};
  return Requests{*completed, number_of(member(result, "num_prompts")).value_or(*completed)};
}

std::vector<Metric> vllm_cases(const Document& result) {
  std::vector<Metric> metrics;
  for (const Better direction : {Better::higher, Better::lower}) {
    for (auto item = result.begin(); item != result.end(); ++item) {
      Metric metric = metric_of(item.key(), number_of(*item));
      if (metric.name.ends_with(':')) metric.name.pop_back();
      if (item->is_null() || !describe_vllm_key(item.key(), metric) || metric.better != direction) continue;
      if (const auto requests = requests_in(result)) weigh_requests(*requests, metric);
      metrics.push_back(std::move(metric));
    }
  }
  return metrics;
}

/// AIPerf, for one, writes each metric as an object of statistics with their unit.
std::string unit_beside(const Document& document, std::string_view pointer) {
  const auto slash = pointer.rfind('/');
  const auto key = pointer.substr(slash + 1);
  constexpr auto levels = std::to_array<std::string_view>({"value", "avg", "mean", "median", "min", "max"});
  const bool is_a_percentile = key.starts_with('p') && parse_real(key.substr(1));
  if (std::ranges::count(levels, key) == 0 && !is_a_percentile) return "";
  const auto parent = value_at(document, pointer.substr(0, slash));
  return parent ? text_member(**parent, "unit").substr(0, longest_error_message) : "";
}

/// The row of a Google Benchmark result that a pointer leads into.
const Document* row_at(const Document& document, std::string_view pointer) {
  const auto keys = split(pointer.substr(1), '/');
  const Document& rows = member(document, "benchmarks");
  if (keys.size() != 3 || keys[0] != "benchmarks" || !rows.is_array()) return nullptr;
  const auto index = parse_integer<std::size_t>(keys[1]);
  return index && *index < rows.size() ? &rows[*index] : nullptr;
}

}  // namespace

Result<std::vector<Metric>> recognise_metrics(const Document& document) {
  const Document& benchmarks = member(document, "benchmarks");
  std::vector<Metric> metrics;
  if (benchmarks.is_array() && !benchmarks.empty()) {
    metrics = benchmarks.front().contains("states") ? nvbench_cases(benchmarks)
                                                    : google_benchmark_cases(benchmarks);
  } else if (is_vllm_result(document)) {
    metrics = vllm_cases(document);
  }
  if (metrics.empty())
    return fail("it holds no finished case of Google Benchmark, nvbench, vLLM or SGLang",
                "name one figure in it, as in --metric NAME=json:FILE:/POINTER");
  if (metrics.size() > most_cases)
    return fail(fmt::format("it holds more than {} cases", most_cases), "run fewer of them at a time");
  return metrics;
}

void describe_metric(const Document& document, std::string_view pointer, Metric& metric) {
  metric.unit = unit_beside(document, pointer);
  if (is_vllm_result(document)) describe_vllm_key(pointer.substr(1), metric);
  if (const auto requests = requests_in(document)) weigh_requests(*requests, metric);
  const Document* const row = row_at(document, pointer);
  if (row == nullptr) return;
  // The row of a coefficient of variation has a time's keys, and ratios in them.
  if ((pointer.ends_with("/real_time") || pointer.ends_with("/cpu_time")) &&
      text_member(*row, "aggregate_unit") != "percentage")
    metric.unit = text_member(*row, "time_unit");
  if (const auto failure = failure_in(*row)) {
    metric.value.reset();
    metric.error = failure;
    metric.flaw = Flaw::unfinished_work;
  }
}

}  // namespace gputare
