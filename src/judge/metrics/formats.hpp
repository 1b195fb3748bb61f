#pragma once

#include <string_view>
#include <vector>

#include "judge/metrics/document.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// One metric for each case in a result of Google Benchmark, nvbench or `vllm bench serve`, in the file's
/// order. It is an error if there is no case.
Result<std::vector<Metric>> recognise_metrics(const Document& document);

/// Gives a metric its unit and direction, where the format has one meaning for that pointer.
/// Where the file tells of work that was left undone, the metric gets that flaw.
void describe_metric(const Document& document, std::string_view pointer, Metric& metric);

}  // namespace gputare
