#pragma once

#include <span>
#include <string>
#include <vector>

#include "judge/metrics/spec.hpp"

namespace gputare {

struct Option;

struct MetricOptions {
  std::vector<MetricSpec> specs;
  std::vector<Direction> directions;
  /// `report` is to judge all of a run, whatever part its record names.
  bool whole_run = false;
  /// `mark --end`.
  bool ends_phase = false;
};

std::span<const Option> metric_flags();

}  // namespace gputare
