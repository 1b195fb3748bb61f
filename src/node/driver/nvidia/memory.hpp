#pragma once

#include "node/driver/nvidia/gpu.hpp"

namespace gputare::nvidia {

struct Memory {
  Bytes total{0};
  Bytes used{0};
  /// Whether `used` includes what the driver reserves for itself: 100 to 950 MiB on an empty GPU.
  bool includes_reserve = false;
};

Reading<Memory> read_memory(Gpu& gpu);

}  // namespace gputare::nvidia
