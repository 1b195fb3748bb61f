#include "judge/metrics/alignment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>

#include "judge/metrics/meaning.hpp"

namespace gputare {
namespace {

struct Yardstick {
  std::string unit;
  double most_requests = 0;
};

void convert_to(const std::string& unit, Metric& metric) {
  // A metric that has no unit says nothing against the others'.
  const auto factor = metric.unit.empty() || unit.empty() ? 1 : conversion_factor(metric.unit, unit);
  if (metric.value && factor && std::isfinite(*metric.value * *factor)) {
    *metric.value *= *factor;
  } else if (metric.value) {
    metric.value.reset();
    metric.flaw.reset();
    metric.error = {fmt::format("it is in '{}', and in '{}' in another run", metric.unit, unit),
                    "have every run report it in one unit"};
  }
  metric.unit = unit;
}

void hold_against(double most_requests, Metric& metric) {
  if (!metric.value || metric.error || metric.completed_requests.value_or(most_requests) >= most_requests)
    return;
  metric.flaw = Flaw::unfinished_work;
  metric.error = {fmt::format("only {:.0f} requests were completed, against {:.0f} in another run",
                              *metric.completed_requests, most_requests),
                  "send every run the same requests, and see the server's log for those that failed"};
}

}  // namespace

void align_metrics(std::span<std::vector<Metric>* const> runs, std::size_t leading) {
  std::unordered_map<std::string, Yardstick> by_name;
  for (const auto* const metrics : runs.first(leading)) {
    for (const Metric& metric : *metrics) {
      Yardstick& yardstick = by_name[metric.name];
      if (yardstick.unit.empty()) yardstick.unit = metric.unit;
      yardstick.most_requests = std::max(yardstick.most_requests, metric.completed_requests.value_or(0));
    }
  }
  for (auto* const metrics : runs) {
    for (Metric& metric : *metrics) {
      const Yardstick& yardstick = by_name[metric.name];
      convert_to(yardstick.unit, metric);
      hold_against(yardstick.most_requests, metric);
    }
  }
}

}  // namespace gputare
