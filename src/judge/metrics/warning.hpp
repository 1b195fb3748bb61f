#pragma once

#include <optional>
#include <span>

#include "record/model/metric.hpp"

namespace gputare {

/// The first sign of work that was left undone.
inline std::optional<Error> warning_in(std::span<const Metric> metrics) {
  for (const Metric& metric : metrics)
    if (left_work_undone(metric)) return metric.error;
  return std::nullopt;
}

}  // namespace gputare
