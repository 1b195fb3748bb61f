#pragma once

#include <optional>

#include "judge/verdict/context.hpp"
#include "judge/verdict/counter.hpp"

namespace gputare {

/// Makes ticks of one GPU's samples: decides once, for all rules, what "busy", "at work" and "at the limit"
/// mean.
class TickReader {
 public:
  explicit TickReader(const GpuContext& gpu) : gpu_(gpu) {}

  /// Its place is that in CMD's whole time.
  Tick read(Moment at, const Sample& sample);

  /// How far apart the last sample and the next should be, given how slow the driver has been.
  [[nodiscard]] Coverage::Pace pace(Needed reading) const;

 private:
  [[nodiscard]] bool is_vacant(const Sample& sample) const;
  [[nodiscard]] bool has_light_load(const Sample& sample) const;
  [[nodiscard]] bool may_idle_unsaid(const Sample& sample) const;
  bool is_at_power_limit(const Tick& tick);

  const GpuContext& gpu_;
  std::optional<Moment> last_at_;
  Seconds slowed_period_{0};
  bool list_was_read_ = false;
  bool shows_idleness_ = false;
  Counter<Seconds> capped_time_;
};

}  // namespace gputare
