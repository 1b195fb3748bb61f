#pragma once

#include "node/driver/amd/card.hpp"
#include "node/driver/amd/models.hpp"

namespace gputare::amd {

/// A card's memory counters. They need no firmware call, so they also read while the card sleeps.
class Vram {
 public:
  Vram(const Card& card, const Model& model);

  [[nodiscard]] Reading<Bytes> total() const { return total_; }
  [[nodiscard]] Reading<Bytes> used() const;
  /// The host memory that is lent to an APU, which is where its processes' memory mostly lies.
  [[nodiscard]] Reading<Bytes> lent() const;
  [[nodiscard]] Reading<Bytes> most_lent() const;
  [[nodiscard]] Reading<Bytes> used_with_lent() const;

 private:
  const Card& card_;
  Attribute used_;
  Attribute lent_;
  Reading<Bytes> total_;
};

}  // namespace gputare::amd
