#pragma once

#include <span>
#include <vector>

#include "record/model/metric.hpp"

namespace gputare {

/// Makes the metrics of several runs fit to be held against each other, by name. Each takes the unit that the
/// first run gives, or loses its value. One that is of fewer requests than another has left work undone.
/// Only the first `leading` runs set those standards.
void align_metrics(std::span<std::vector<Metric>* const> runs, std::size_t leading);

}  // namespace gputare
