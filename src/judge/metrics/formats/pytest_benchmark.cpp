// pytest-benchmark's --benchmark-json and --benchmark-save.

#include <map>

#include "judge/metrics/formats.hpp"

namespace gputare::formats {
namespace {

std::vector<Metric> pytest_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  std::map<std::string, std::size_t> place_of;
  for (const Document& test : member(file.document(), "benchmarks")) {
    const std::string name = text_member(test, "fullname");
    if (name.empty() || !test.contains("stats")) continue;
    // A test that was run again is there once for each attempt, and the last one counts.
    const auto [known, is_new] = place_of.try_emplace(name, metrics.size());
    if (is_new) metrics.emplace_back();
    metrics[known->second] = case_metric(name, number_of(member(member(test, "stats"), "median")), "s");
  }
  return metrics;
}

}  // namespace

const Format pytest_benchmark{"pytest-benchmark", pytest_cases};

}  // namespace gputare::formats
