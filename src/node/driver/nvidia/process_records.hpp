#pragma once

#include <cstddef>
#include <vector>

#include "base/reading.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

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

}  // namespace gputare::nvidia
