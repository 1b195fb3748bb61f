// nvbench's --json.

#include "judge/metrics/formats.hpp"

namespace gputare::formats {
namespace {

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

std::vector<Metric> nvbench_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  for (const Document& benchmark : member(file.document(), "benchmarks")) {
    for (const Document& state : member(benchmark, "states")) {
      if (member(state, "is_skipped") == true) continue;
      const std::string axes = text_member(state, "name");
      metrics.push_back(case_metric(text_member(benchmark, "name") + (axes.empty() ? "" : "/") + axes,
                                    nvbench_time(state), "s"));
    }
  }
  return metrics;
}

}  // namespace

const Format nvbench{"nvbench", nvbench_cases};

}  // namespace gputare::formats
