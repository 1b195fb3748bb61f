#pragma once

#include <span>
#include <string>
#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/sensors.hpp"
#include "record/model/gpu.hpp"

namespace gputare::nvidia {

bool is_in_mig_mode(Gpu& gpu);

/// The MIG instances of one GPU that this process may see.
class MigInstances {
 public:
  /// Lists the instances again, because handles die, or come to mean another instance, when an admin
  /// repartitions the GPU.
  void refresh(Gpu& parent);

  /// Leaves out all other instances, from the next `refresh` on.
  void keep_only(std::vector<std::string> uuids) { wanted_ = std::move(uuids); }

  [[nodiscard]] bool empty() const { return handles_.empty(); }
  [[nodiscard]] const std::vector<ComputeUnit>& units() const { return units_; }
  std::span<Gpu> handles() { return handles_; }

  /// The memory of all instances together.
  Reading<MemoryUse> memory();

 private:
  std::vector<std::string> wanted_;
  std::vector<Gpu> handles_;
  std::vector<ComputeUnit> units_;
};

}  // namespace gputare::nvidia
