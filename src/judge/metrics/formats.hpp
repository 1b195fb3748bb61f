#pragma once

#include <string_view>
#include <vector>

#include "judge/metrics/document.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// The cases of a result of Google Benchmark, nvbench or `vllm bench serve`, in the file's order. Never none.
Result<std::vector<Figure>> recognise_figures(const Document& document);

/// Gives a figure its unit and direction, where the format has one meaning for that pointer.
/// Where the file tells of work that was left undone, the figure gets that flaw.
void describe_figure(const Document& document, std::string_view pointer, Figure& figure);

}  // namespace gputare
