#include "judge/verdict/clocks/plateaus.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gputare::clocks {
namespace {

/// Fewer readings than this do not show that a clock stands still.
constexpr int fewest_readings = 3;
constexpr std::size_t most_plateaus = 256;

}  // namespace

bool Plateaus::is_on(Megahertz level, Megahertz clock) const {
  return std::abs((clock - level).value) <= gpu_.tolerance(level).value;
}

bool Plateaus::is_on(const Open& open, const ClockReading& reading) const {
  return open.readings > 0 && is_on(open.plateau.clock, reading.clock);
}

// NVIDIA's utilization is up to a second late. So a short rest that the driver did not call idle, and whose
// level goes on into the work, was the beginning of that work.
void Plateaus::credit_unseen_work(const ClockReading& reading) {
  if (gpu_.info.vendor != Vendor::nvidia || !reading.shows_work || !is_on(rest_, reading) || rest_.was_idle ||
      is_on(work_, reading) || rest_.length > gpu_.thresholds().busy_edge + reading.length)
    return;
  close(work_);
  work_ = std::exchange(rest_, {});
  work_.plateau.rests = false;
  work_.plateau.began_unseen = true;
}

void Plateaus::add(const ClockReading& reading) {
  if (runs_free_) credit_unseen_work(reading);
  // Utilization lags. If it turns busy while the clock stays where it was, the work had begun on that level.
  const bool began_unseen = !runs_free_ && reading.busy && is_on(rest_, reading);
  const Seconds unseen = began_unseen ? min_time(rest_.length, gpu_.thresholds().dwell_time / 2) : 0s;
  const Ratio load = reading.load.value_or(Ratio{0});
  if (reading.shows_work) {
    close(rest_);
    heaviest_load_ = std::max(heaviest_load_, load);
    work_time_ += reading.length;
    busy_time_ += reading.length * load.value;
  }
  Open& open = reading.shows_work ? work_ : rest_;
  const bool keeps_its_cause = !reading.shows_work || open.plateau.cause == reading.cause ||
                               reading.cause == SagCause::hardware_slowdown;
  if (!keeps_its_cause || !is_on(open, reading)) {
    close(open);
    start(open, reading);
    open.length = unseen;
  }
  open.plateau.load = std::max(open.plateau.load, load);
  open.plateau.power = std::min(open.plateau.power, reading.power);
  open.plateau.stay.add(reading);
  open.was_idle = open.was_idle || reading.is_idle;
  open.length += reading.length;
  ++open.readings;
  last_clock_ = reading.clock;
}

// A clock that hunts starts a plateau at almost every reading, and setting the members is quicker than a
// copy.
void Plateaus::start(Open& open, const ClockReading& reading) const {
  Plateau& plateau = open.plateau;
  plateau.clock = reading.clock;
  plateau.cause = reading.cause;
  plateau.rests = !reading.shows_work;
  plateau.load = reading.load.value_or(Ratio{0});
  plateau.power = reading.power;
  plateau.stay.clear();
  plateau.began_unseen = false;
  plateau.follows_a_fall = reading.clock < last_clock_ * (1 - gpu_.thresholds().clock_fall.value);
  open.was_idle = false;
}

void Plateaus::close(Open& open) {
  const int readings = std::exchange(open.readings, 0);
  const Plateau& ended = open.plateau;
  if (readings == 0 || open.length <= gpu_.thresholds().dwell_time + 10ms ||
      (!ended.rests && readings < fewest_readings))
    return;
  const auto known = std::ranges::find_if(all_, [&](const Plateau& each) {
    return each.rests == ended.rests && each.cause == ended.cause && is_on(each.clock, ended.clock);
  });
  if (known != all_.end()) {
    known->load = std::max(known->load, ended.load);
    known->power = std::min(known->power, ended.power);
    known->stay.add(ended.stay);
  } else if (all_.size() < most_plateaus) {
    all_.push_back(ended);
  }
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
  // A healthy clock wanders by a few percent under its highest level, which makes no further level.
  Megahertz highest{0};
  for (const Plateau& each : all_)
    if (!each.rests && each.cause == SagCause::none_given) highest = std::max(highest, each.clock);
  const auto lower_levels = std::ranges::count_if(all_, [&](const Plateau& each) {
    return !each.rests && each.cause == SagCause::none_given &&
           each.clock < highest * (1 - gpu_.thresholds().clock_move.value);
  });

  // On NVIDIA a load is light if it is so beside the rest of the work, and not only beside the heaviest
  // moment.
  const Seconds other_time = work_time_ - plateau.stay.time;
  const Ratio usual_load = gpu_.info.vendor == Vendor::nvidia && other_time > 0s
                               ? Ratio{(busy_time_ - plateau.stay.time * plateau.load.value) / other_time}
                               : heaviest_load_;
  // Late utilization understates the load, and no governor lowers the clock because work has begun.
  const bool has_light_load = plateau.load < usual_load * gpu_.thresholds().same_load.value &&
                              !(plateau.began_unseen && plateau.follows_a_fall);
  return has_rested_there || lower_levels > 1 || has_light_load;
}

}  // namespace gputare::clocks
