#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/reading.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/nvml_types.hpp"
#include "record/model/process.hpp"

namespace gputare::nvidia {

/// A record's instance ids on a GPU without MIG, and in the old records that have none.
inline constexpr unsigned no_mig_instance = ~0U;

/// Room for NVML to write a process list into.
///
/// Drivers around 535.54 write 32-byte records where every header says 24, and no version or export
/// tells them apart for sure. So there is room for the wider kind, and how far the driver wrote shows
/// which kind it was.
class ProcessRecords {
 public:
  explicit ProcessRecords(unsigned capacity);

  template <class Record>
  Record* data() {
    return reinterpret_cast<Record*>(bytes_.data());
  }

  /// The first `count` records, given the size that the header declares for them.
  [[nodiscard]] Reading<std::vector<nvml::ProcessV2>> parse(unsigned count, std::size_t declared_size) const;

 private:
  [[nodiscard]] bool holds_wide_records(std::size_t count) const;

  std::size_t capacity_;
  std::vector<std::byte> bytes_;
};

/// The compute, graphics and MPS lists of one GPU, or of its MIG instances, merged and sorted by PID.
Reading<std::vector<GpuProcess>> read_processes(std::span<Gpu> handles, const Quirks& quirks);

/// Fills in `busy` of the graphics processes. Without any, it asks the driver nothing.
void read_graphics_load(Gpu& gpu, std::span<GpuProcess> processes);

}  // namespace gputare::nvidia
