#pragma once

#include <span>
#include <string>
#include <vector>

#include "output/places.hpp"
#include "record/model/summary.hpp"

namespace gputare {

struct ConditionsLine {
  std::vector<Spot> gpus;
  /// "H100 80GB HBM3: 1410 MHz (locked), 98% busy, 352-360 W, 61 °C, 1024 MiB used", printable.
  std::string text;
};

/// A line for each set of GPUs that ran alike.
std::vector<ConditionsLine> describe_conditions(std::span<const GpuSummary> gpus);

}  // namespace gputare
