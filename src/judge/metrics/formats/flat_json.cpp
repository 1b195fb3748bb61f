// One JSON object of names and numbers, as a script writes it.

#include <algorithm>

#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::formats {
namespace {

std::vector<Metric> flat_cases(const ResultFile& file) {
  const Document& object = file.document();
  std::vector<Metric> metrics;
  // The top-level numbers of a nested file are more likely its version and its settings than its figures.
  if (!object.is_object() || std::ranges::any_of(object, &Document::is_structured)) return metrics;
  for (const auto& [key, value] : object.items()) {
    const auto number = number_of(value);
    const bool is_a_label =
        value.is_boolean() || (value.is_string() && !number && !is_not_finite(setting_text(value)));
    if (!is_a_label) metrics.push_back(metric_of(key, number));
  }
  return metrics;
}

}  // namespace

const Format flat_json{"a flat JSON object of numbers", flat_cases};

}  // namespace gputare::formats
