#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "commands/sweep/study.hpp"

namespace gputare::sweep {
namespace {

// AMD's GPUs take any clock, so the search needs a smallest step of its own.
constexpr double finest_step = 10;
// A GPU that holds no clock above this share of its top clock is faulty, and few can be locked much lower.
constexpr double lowest_share = 1.0 / 3;

struct ClockResults {
  /// How often each lock has held.
  std::map<double, int> held;
  /// No higher lock is worth a run.
  double ceiling = std::numeric_limits<double>::infinity();
  double top = 0;
  double lowest_failed = std::numeric_limits<double>::infinity();
  double lowest_seen = std::numeric_limits<double>::infinity();
  int failures = 0;
  int unverified = 0;

  void add(double lock, const PointRun& trial, double step) {
    top = std::max(top, lock);
    if (trial.hold == ClockStatus::held) ++held[lock];
    if (trial.hold == ClockStatus::unverified) ++unverified;
    if (trial.hold != ClockStatus::sagged) return;
    ++failures;
    lowest_failed = std::min(lowest_failed, lock);
    ceiling = std::min(ceiling, lock - step);
    const double seen = trial.clock.value_or(Megahertz{lock}).value;
    lowest_seen = std::min(lowest_seen, seen);
    // A lock a little above what the GPU can give would pass within the verdict's tolerance, and yet not be
    // held. Heat, though, cuts the clock to far below what could last.
    if (trial.limiter != Limiter::heat) ceiling = std::min(ceiling, seen);
  }
};

Search descend(const ClockResults& known, double step) {
  const double floor =
      std::floor(std::min(known.top * lowest_share, known.lowest_seen) / finest_step) * finest_step;
  if (known.lowest_failed - step < floor - step / 2) return {Search::State::none_holds};
  // Each failure doubles the stride, since dips that leave the median alone do not tell how far to go.
  const double stride = step * std::ldexp(1, known.failures - 1);
  const double next = std::min({known.ceiling, known.lowest_seen, known.lowest_failed - stride});
  const double round = step > finest_step ? next : std::floor(next / finest_step) * finest_step;
  return {Search::State::going_on, Megahertz{std::max(round, floor)}};
}

}  // namespace

Search search_after(std::span<const PointRun> trials, Megahertz step, int confirmations) {
  const double grid = std::max(step.value, finest_step);
  ClockResults known;
  for (const PointRun& trial : trials) {
    if (!trial.counts() || !trial.setting) continue;
    if (!trial.used_gpu) return {Search::State::unverified};
    known.add(*trial.setting, trial, grid);
  }
  if (known.unverified > 1) return {Search::State::unverified};
  // A lock is made at the nearest step, which may lie above the clock that was asked for.
  std::erase_if(known.held, [&](const auto& lock) {
    return lock.first > known.ceiling + grid / 2 || lock.first >= known.lowest_failed;
  });
  if (known.held.empty()) return known.failures == 0 ? Search{} : descend(known, grid);

  const auto& [best, times] = *known.held.rbegin();
  if (const double room = known.failures == 0 ? 0 : known.ceiling - best; room > grid / 2)
    return {Search::State::going_on, Megahertz{best + std::ceil(room / grid / 2) * grid}};
  return {times < confirmations ? Search::State::going_on : Search::State::found, Megahertz{best}};
}

}  // namespace gputare::sweep
