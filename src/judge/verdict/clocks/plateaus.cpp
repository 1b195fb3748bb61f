#include "judge/verdict/clocks/plateaus.hpp"

#include <algorithm>
#include <cmath>

namespace gputare::clocks {
namespace {

/// Fewer readings than this do not show that a clock stands still.
constexpr int fewest_readings = 3;
constexpr std::size_t most_plateaus = 256;

void join(Plateau& plateau, const Plateau& more) {
  plateau.load = std::max(plateau.load, more.load);
  plateau.power = std::min(plateau.power, more.power);
  plateau.stay.add(more.stay);
}

}  // namespace

bool Plateaus::is_on(Megahertz level, Megahertz clock) const {
  return std::abs((clock - level).value) <= gpu_.tolerance(level).value;
}

// NVIDIA's utilization is up to a second late. So a short rest that the driver did not call idle, and whose
// level goes on into the work, was the beginning of that work.
void Plateaus::credit_unseen_work(const ClockReading& reading) {
  if (gpu_.info.vendor != Vendor::nvidia || !reading.shows_work || !rest_ || rest_->was_idle ||
      !is_on(rest_->plateau.clock, reading.clock) || (work_ && is_on(work_->plateau.clock, reading.clock)) ||
      rest_->length > gpu_.thresholds().busy_edge + reading.length)
    return;
  close(work_);
  work_ = std::exchange(rest_, std::nullopt);
  work_->plateau.rests = false;
  work_->plateau.began_unseen = true;
}

void Plateaus::add(const ClockReading& reading) {
  if (runs_free_) credit_unseen_work(reading);
  // Utilization lags. If it turns busy while the clock stays where it was, the work had begun on that level.
  const bool began_unseen =
      !runs_free_ && reading.busy && rest_ && is_on(rest_->plateau.clock, reading.clock);
  const Seconds unseen = began_unseen ? std::min(rest_->length, gpu_.thresholds().dwell_time / 2) : 0s;
  if (reading.shows_work) close(rest_);
  const Plateau next{reading.clock, reading.cause,    !reading.shows_work, reading.load.value_or(Ratio{0}),
                     reading.power, Stay::of(reading)};
  if (reading.shows_work) heaviest_load_ = std::max(heaviest_load_, next.load);
  std::optional<Open>& open = reading.shows_work ? work_ : rest_;
  if (open && is_on(open->plateau.clock, next.clock) &&
      (next.rests || open->plateau.cause == next.cause || next.cause == SagCause::hardware_slowdown)) {
    join(open->plateau, next);
  } else {
    close(open);
    open = Open{next};
    open->length = unseen;
    open->plateau.follows_a_fall = reading.clock < last_clock_ * (1 - gpu_.thresholds().clock_fall.value);
  }
  last_clock_ = reading.clock;
  open->was_idle = open->was_idle || reading.is_idle;
  open->length += reading.length;
  ++open->readings;
}

void Plateaus::close(std::optional<Open>& open) {
  if (open && (open->plateau.rests || open->readings >= fewest_readings) &&
      open->length > gpu_.thresholds().dwell_time + 10ms) {
    const Plateau& ended = open->plateau;
    const auto known = std::ranges::find_if(all_, [&](const Plateau& each) {
      return each.rests == ended.rests && each.cause == ended.cause && is_on(each.clock, ended.clock);
    });
    if (known != all_.end()) {
      join(*known, ended);
    } else if (all_.size() < most_plateaus) {
      all_.push_back(ended);
    }
  }
  open.reset();
}

const std::vector<Plateau>& Plateaus::finish() {
  close(work_);
  close(rest_);
  return all_;
}

// Real GPUs do light work at the clock at which they rest: an RTX 4090 did so at up to 49% busy. A laptop's
// clock follows its load through many levels.
bool Plateaus::governor_explains(const Plateau& plateau) const {
  const bool has_rested_there = (gpu_.application_clock && is_on(*gpu_.application_clock, plateau.clock)) ||
                                std::ranges::any_of(all_, [&](const Plateau& each) {
                                  return each.rests && is_on(each.clock, plateau.clock);
                                });
  const auto levels = std::ranges::count_if(
      all_, [](const Plateau& each) { return !each.rests && each.cause == SagCause::none_given; });
  // Late utilization understates the load, and no governor lowers the clock because work has begun.
  const bool has_light_load = plateau.load < heaviest_load_ * gpu_.thresholds().same_load.value &&
                              !(plateau.began_unseen && plateau.follows_a_fall);
  return has_rested_there || levels > 2 || has_light_load;
}

}  // namespace gputare::clocks
