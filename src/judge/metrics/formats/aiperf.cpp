// AIPerf's profile_export_aiperf.json. Each of its metrics is an object of statistics with their unit.

#include <algorithm>
#include <array>

#include "base/date_text.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::formats {
namespace {

constexpr std::size_t longest_unit = 200;

/// The first versions keep the metrics under "records".
const Document* aiperf_records(const Document& result) {
  return member(result, "records").is_object() ? &member(result, "records") : &result;
}

Result<double> average_of(const Document& result, std::string_view key) {
  return number_of(member(member(*aiperf_records(result), key), "avg"));
}

bool is_aiperf_result(const Document& result) {
  return average_of(result, "request_throughput") || average_of(result, "request_latency") ||
         average_of(result, "error_request_count");
}

void weigh_aiperf_requests(const Document& result, Metric& metric) {
  // AIPerf may run for a fixed time, so its number of requests may differ between runs, and only failures
  // count.
  if (const double errors = average_of(result, "error_request_count").value_or(0); errors > 0) {
    const double completed = average_of(result, "request_count").value_or(0);
    weigh_requests({completed, completed + errors}, metric);
  } else if (member(result, "was_cancelled") == true && metric.value) {
    mark_unfinished(metric, {"the benchmark was cancelled", "let it run to its end"});
  }
}

/// These are times too, but they tell when the run was and what the client's connections did.
bool is_bookkeeping(std::string_view key) {
  return key.ends_with("_timestamp") || key == "benchmark_duration" || key.starts_with("http_req_");
}

std::vector<Metric> aiperf_cases(const ResultFile& file) {
  const Document& result = file.document();
  std::vector<Metric> metrics;
  if (!is_aiperf_result(result)) return metrics;
  for (const auto& [key, statistics] : aiperf_records(result)->items()) {
    const std::string unit = text_member(statistics, "unit").substr(0, longest_unit);
    const Meaning meaning = meaning_in(unit);
    if (meaning == Meaning::unknown || is_bookkeeping(key)) continue;
    for (const std::string_view level : {"avg", "p50", "p99"}) {
      // The top percentile of a rate is its best case, which nobody tracks.
      if (member(statistics, level).is_null() || (meaning == Meaning::rate && level == "p99")) continue;
      metrics.push_back(case_metric(level == "avg" ? key : key + '/' + std::string{level},
                                    number_of(member(statistics, level)), unit,
                                    meaning == Meaning::rate ? Better::higher : Better::lower));
    }
  }
  // If every request failed, the file has only their count.
  if (metrics.empty()) metrics.push_back(metric_of("request_throughput", fail("it is not in the file")));
  for (Metric& metric : metrics) weigh_aiperf_requests(result, metric);
  return metrics;
}

std::optional<Seconds> aiperf_seconds(const Document& result, std::string_view key) {
  const auto factor = conversion_factor(text_member(member(*aiperf_records(result), key), "unit"), "s");
  const auto value = average_of(result, key);
  return value && factor ? std::optional{Seconds{*value * *factor}} : std::nullopt;
}

WindowRead aiperf_times(const ResultFile& file) {
  const Document& result = file.document();
  const auto first = aiperf_seconds(result, "min_request_timestamp");
  const auto last = aiperf_seconds(result, "max_response_timestamp");
  if (first && last) return {first, last};
  const std::string end_time = text_member(result, "end_time");
  const auto start = DateReader{}.read(text_member(result, "start_time"));
  const auto end = DateReader{}.read(end_time);
  const auto saved = date_of_saving(file, end_time);
  if (!start || !end || !saved) return {.error = Error{"it has no start_time and end_time that can be read"}};
  // The end_time comes some seconds after the last response, when the records have been processed.
  const Seconds from = *saved - (*end - *start);
  return {from, from + aiperf_seconds(result, "benchmark_duration").value_or(*end - *start)};
}

std::optional<WindowRead> aiperf_window(const ResultFile& file) {
  const Document& result = file.document();
  if (!is_aiperf_result(result)) return std::nullopt;
  WindowRead window = aiperf_times(file);
  // The output sequence includes a model's reasoning, as the other tools' counts do.
  const auto tokens =
      average_of(result, "total_osl")
          .or_else([&](const Error& /*absent*/) {
            return average_of(result, "output_sequence_length").and_then([&](double length) {
              return average_of(result, "request_count").map([&](double requests) {
                return length * requests;
              });
            });
          })
          .or_else([&](const Error& /*absent*/) { return average_of(result, "total_output_tokens"); });
  Metric counted = case_metric("", tokens, "");
  weigh_aiperf_requests(result, counted);
  if (tokens || counted.flaw) window.output_tokens = std::move(counted);
  return window;
}

/// Other tools write a unit beside their statistics too, so this holds for any file.
void describe_statistic(const Document& document, std::string_view pointer, Metric& metric) {
  weigh_aiperf_requests(document, metric);
  const auto slash = pointer.rfind('/');
  const auto key = pointer.substr(slash + 1);
  constexpr auto levels = std::to_array<std::string_view>({"value", "avg", "mean", "median", "min", "max"});
  const bool is_a_percentile = key.starts_with('p') && parse_real(key.substr(1));
  if (std::ranges::count(levels, key) == 0 && !is_a_percentile) return;
  if (const auto parent = value_at(document, pointer.substr(0, slash)))
    metric.unit = text_member(**parent, "unit").substr(0, longest_unit);
}

}  // namespace

const Format aiperf{"AIPerf", aiperf_cases, aiperf_window, describe_statistic};

}  // namespace gputare::formats
