#pragma once

#include <span>
#include <vector>

#include "record/model/lock.hpp"

namespace gputare {

struct Option;

/// Each value is a `GpuSettings` with one setting, since a clock may also be `base` or `max`.
struct SweepOptions {
  std::vector<GpuSettings> clocks;
  /// --clocks auto
  bool searches = false;
  std::vector<GpuSettings> power_limits;
};

std::span<const Option> sweep_flags();

}  // namespace gputare
