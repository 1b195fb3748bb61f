#pragma once

#include <optional>
#include <string>
#include <vector>

#include "node/driver/amd/sysfs.hpp"
#include "record/model/health.hpp"

namespace gputare::amd {

/// The error counts in a card's `ras` folder, one file for each block of the chip.
class RasCounters {
 public:
  explicit RasCounters(const Card& card) : card_(card) {}

  struct Errors {
    Reading<Count> corrected;
    /// This count includes the deferred errors.
    Reading<Count> uncorrected;
  };

  /// Each read queries the hardware.
  Errors read();

 private:
  [[nodiscard]] Reading<std::vector<std::string>> list_blocks() const;

  const Card& card_;
  /// The blocks that the first total counted. A later total must be over the same blocks, or the two could
  /// not be compared.
  std::optional<std::vector<std::string>> blocks_;
};

/// Reads a card's health, without waking a card that sleeps.
GpuHealth read_health(const Card& card, RasCounters& ras);

}  // namespace gputare::amd
