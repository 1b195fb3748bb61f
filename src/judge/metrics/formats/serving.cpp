// `vllm bench serve --save-result`, its forks, and SGLang's bench_serving, which has nearly the same keys.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::formats {
namespace {

/// No benchmark sends this many requests, so a larger value of "completed" is a date.
constexpr double most_requests = 1e9;

bool is_serving_result(const Document& result) {
  return (result.contains("request_throughput") || result.contains("output_throughput")) &&
         result.contains("total_input_tokens");
}

/// Gives the metric the unit and direction of its key. Returns false if the key is no measure of speed.
bool describe_speed(std::string_view key, Metric& metric) {
  constexpr auto token_rates =
      std::to_array<std::string_view>({"output_throughput", "input_throughput", "total_throughput",
                                       "total_token_throughput", "max_output_tokens_per_s"});
  if (key.ends_with("_ms") && !key.starts_with("std_")) {
    metric.unit = "ms";
    return true;
  }
  // InferenceX's fork has a colon after "request_goodput".
  if (key == "request_throughput" || key.starts_with("request_goodput")) {
    metric.unit = "req/s";
  } else if (std::ranges::count(token_rates, key) > 0) {
    metric.unit = "tok/s";
  } else {
    return false;
  }
  metric.better = Better::higher;
  return true;
}

void weigh_serving_requests(const Document& result, Metric& metric) {
  const auto completed = number_of(member(result, "completed"));
  if (!completed || *completed >= most_requests) return;
  // Older versions of vLLM do not count the failures, and SGLang does not say how many it sent either.
  const auto failed = number_of(member(result, "failed"));
  const double sent =
      failed ? *completed + *failed : number_of(member(result, "num_prompts")).value_or(*completed);
  weigh_requests({*completed, sent}, metric);
}

void add_speeds(std::vector<Metric>& metrics, const Document& result, const std::string& prefix) {
  for (const Better direction : {Better::higher, Better::lower}) {
    for (const auto& [key, value] : result.items()) {
      Metric metric = metric_of(prefix + key, number_of(value));
      if (metric.name.ends_with(':')) metric.name.pop_back();
      if (value.is_null() || value.is_structured() || !describe_speed(key, metric) ||
          metric.better != direction)
        continue;
      weigh_serving_requests(result, metric);
      metrics.push_back(std::move(metric));
    }
  }
}

/// The load of one run, such as "random in=1024 out=128 rate=inf concurrency=64".
std::string serving_load(const Document& result) {
  const std::string dataset = text_member(result, "dataset_name");
  std::string load = dataset;
  const auto add = [&](std::string_view label, std::string_view key) {
    const std::string value = setting_text(member(result, key));
    if (!value.empty()) load += fmt::format(" {}={}", label, value == "Infinity" ? "inf" : value);
  };
  // SGLang writes the lengths of the random data set whichever set it used.
  if (dataset.starts_with("random")) add("in", "random_input_len");
  add("out", dataset.starts_with("random") ? "random_output_len" : "sharegpt_output_len");
  add("rate", "request_rate");
  add("concurrency", "max_concurrency");
  return load.empty() ? "run" : std::string{trim(load)};
}

std::vector<Metric> serving_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  auto results = file.rows();
  std::erase_if(results, [](const Document* row) { return !is_serving_result(*row); });
  if (results.empty()) return metrics;
  // vLLM writes a file for each run, unless it is told to append. SGLang always appends.
  const bool is_one_run = file.as_json || !results.back()->contains("total_output_tokens_retokenized");
  if (is_one_run) add_speeds(metrics, *results.back(), "");
  if (is_one_run && results.size() == 1) return metrics;
  for (const Document* const result : results) add_speeds(metrics, *result, serving_load(*result) + '/');
  return metrics;
}

/// vLLM takes its `date` just before it saves the file, and cuts it to whole seconds. The file's own time
/// tells the fraction, unless the file has been copied since.
std::optional<Seconds> saving_time(const ResultFile& file, std::string date) {
  constexpr std::string_view compact = "YYYYMMDD-HHMMSS";
  if (date.size() == compact.size() && date[compact.find('-')] == '-')
    date.insert(compact.find("SS"), ":").insert(compact.rfind("MM"), ":");
  const auto second = date_of_saving(file, date);
  if (!second) return std::nullopt;
  const Seconds fraction = file.written - *second;
  return *second + (fraction > -100ms && fraction < 1100ms ? std::clamp<Seconds>(fraction, 0s, 1s) : 500ms);
}

WindowRead serving_times(const ResultFile& file, const Document& result) {
  const auto start = number_of(member(result, "benchmark_start_time_unix"));
  const auto end = number_of(member(result, "benchmark_end_time_unix"));
  if (start && end) return {Seconds{*start}, Seconds{*end}};
  const auto duration = number_of(member(result, "duration"));
  if (!duration) return {.error = Error{"its duration cannot be read: " + duration.error().what}};
  if (!result.contains("date"))
    return {.from = file.written - Seconds{*duration}, .to = file.written, .basis = WindowBasis::file_time};
  const auto saved = saving_time(file, text_member(result, "date"));
  if (!saved)
    return {.error = Error{"its date is neither like 20260810-185240 nor like 2026-08-10 18:52:40"}};
  return {.from = *saved - Seconds{*duration}, .to = saved, .basis = WindowBasis::date};
}

std::optional<WindowRead> serving_window(const ResultFile& file) {
  const Document& result = file.document();
  if (!result.contains("duration") && !result.contains("benchmark_start_time_unix")) return std::nullopt;
  WindowRead window = serving_times(file, result);
  if (const Document& tokens = member(result, "total_output_tokens"); !tokens.is_null())
    weigh_serving_requests(result, window.output_tokens.emplace(case_metric("", number_of(tokens), "")));
  return window;
}

void describe_serving_key(const Document& result, std::string_view pointer, Metric& metric) {
  if (is_serving_result(result)) describe_speed(pointer.substr(1), metric);
  weigh_serving_requests(result, metric);
}

}  // namespace

const Format serving{"vLLM, SGLang", serving_cases, serving_window, describe_serving_key};

}  // namespace gputare::formats
