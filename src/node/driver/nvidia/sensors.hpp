#pragma once

#include <map>
#include <optional>
#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/library.hpp"
#include "record/model/sample.hpp"

namespace gputare::nvidia {

/// Reads the sensors and counters of one GPU: six calls a tick on a current driver.
class Sensors {
 public:
  explicit Sensors(const Quirks& quirks);

  /// Reads a whole sample except for memory, which may have to come from MIG instances.
  Sample sample(Gpu& gpu);

 private:
  struct Field {
    Support support;
    Reading<double> value;
  };

  void read_fields(Gpu& gpu);
  void drop_doubtful_slowdown_fields();

  /// The fields that are read in one batch, by their id.
  std::map<unsigned, Field> fields_;
  /// The first id of each triple that may be the slowdown counters. One answer leaves at most one.
  std::vector<unsigned> slowdown_candidates_;
};

struct MemoryUse {
  Bytes total{0};
  Bytes used{0};
  /// Whether `used` includes what the driver reserves for itself: 100 to 950 MiB on an empty GPU.
  bool includes_reserve = false;
};

Reading<MemoryUse> read_memory(Gpu& gpu);

}  // namespace gputare::nvidia
