#include "figures/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "figures/spec.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_cases = 10'000;

Figure figure_in(std::string name, const Result<double>& value, std::string unit) {
  Figure figure = figure_of(std::move(name), value);
  figure.unit = std::move(unit);
  return figure;
}

Result<double> median_time(const std::vector<const Document*>& rows) {
  std::vector<double> times;
  times.reserve(rows.size());
  for (const Document* row : rows) {
    auto time = number_of(member(*row, "real_time"));
    if (!time) return time;
    times.push_back(*time);
  }
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2] / 2 + times[times.size() / 2] / 2;
}

std::vector<Figure> google_benchmark_cases(const Document& rows) {
  // With --benchmark_report_aggregates_only there are no repetitions.
  constexpr std::array<std::string_view, 3> best_first{"", "median", "mean"};
  using Rows = std::array<std::vector<const Document*>, best_first.size()>;
  std::vector<std::string> order;
  std::map<std::string, Rows> cases;
  for (const Document& row : rows) {
    const auto kind = static_cast<std::size_t>(
        std::ranges::find(best_first, text_member(row, "aggregate_name")) - best_first.begin());
    if (kind == best_first.size() || !row.contains("real_time") || member(row, "error_occurred") == true ||
        member(row, "skipped") == true)
      continue;
    const auto [known, is_new] =
        cases.try_emplace(text_member(row, row.contains("run_name") ? "run_name" : "name"));
    if (is_new) order.push_back(known->first);
    known->second.at(kind).push_back(&row);
  }
  std::vector<Figure> figures;
  figures.reserve(order.size());
  for (const std::string& name : order) {
    const auto& best = *std::ranges::find_if(cases.at(name), [](const auto& some) { return !some.empty(); });
    figures.push_back(figure_in(name, median_time(best), text_member(*best.front(), "time_unit")));
  }
  return figures;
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

std::vector<Figure> nvbench_cases(const Document& benchmarks) {
  std::vector<Figure> figures;
  for (const Document& benchmark : benchmarks) {
    for (const Document& state : member(benchmark, "states")) {
      if (member(state, "is_skipped") == true) continue;
      const std::string axes = text_member(state, "name");
      figures.push_back(figure_in(text_member(benchmark, "name") + (axes.empty() ? "" : "/") + axes,
                                  nvbench_time(state), "s"));
    }
  }
  return figures;
}

bool is_vllm_result(const Document& document) {
  return document.contains("request_throughput") && document.contains("total_input_tokens");
}

/// False if the key is no measure of speed.
bool describe_vllm_key(std::string_view key, Figure& figure) {
  if (key.ends_with("_ms") && !key.starts_with("std_")) {
    figure.unit = "ms";
    return true;
  }
  // InferenceX's fork has a colon after "request_goodput".
  if (key == "request_throughput" || key.starts_with("request_goodput")) {
    figure.unit = "req/s";
  } else if (key == "output_throughput" || key == "total_token_throughput" ||
             key == "max_output_tokens_per_s") {
    figure.unit = "tok/s";
  } else {
    return false;
  }
  figure.better = Better::higher;
  return true;
}

std::vector<Figure> vllm_cases(const Document& result) {
  std::vector<Figure> figures;
  // With no request done it writes zeros, which would pass for the best latencies of all.
  const bool served = number_of(member(result, "completed")).value_or(1) > 0;
  for (const Better direction : {Better::higher, Better::lower}) {
    for (auto item = result.begin(); item != result.end(); ++item) {
      Figure figure = figure_of(item.key(), served ? number_of(*item) : fail("no request was completed"));
      if (figure.name.ends_with(':')) figure.name.pop_back();
      if (!item->is_null() && describe_vllm_key(item.key(), figure) && figure.better == direction)
        figures.push_back(std::move(figure));
    }
  }
  return figures;
}

}  // namespace

Result<std::vector<Figure>> recognise_figures(const Document& document) {
  const Document& benchmarks = member(document, "benchmarks");
  std::vector<Figure> figures;
  if (benchmarks.is_array() && !benchmarks.empty()) {
    figures = benchmarks.front().contains("states") ? nvbench_cases(benchmarks)
                                                    : google_benchmark_cases(benchmarks);
  } else if (is_vllm_result(document)) {
    figures = vllm_cases(document);
  }
  if (figures.empty())
    return fail("it holds no finished case of Google Benchmark, nvbench or vllm bench serve",
                "name one figure in it, as in --metric NAME=json:FILE:/POINTER");
  if (figures.size() > most_cases)
    return fail(fmt::format("it holds more than {} cases", most_cases), "run fewer of them at a time");
  return figures;
}

void describe_figure(const Document& document, std::string_view pointer, Figure& figure) {
  if (is_vllm_result(document)) describe_vllm_key(pointer.substr(1), figure);
}

}  // namespace gputare
