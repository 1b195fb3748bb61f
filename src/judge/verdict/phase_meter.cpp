#include "judge/verdict/phase_meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gputare {
namespace {

constexpr std::size_t most_recent_slices = 600;
/// Most runs have no marks, and should not pay for them.
constexpr std::size_t most_recent_slices_before_a_mark = 50;
/// A job's samples come in windows, later than the marks, and its GPUs may be thousands.
constexpr std::size_t most_recent_slices_of_a_job = 1;
/// A mark that is meant to lie at the previous one may miss it by this much.
constexpr Seconds leeway = 100ms;
constexpr std::size_t most_tallies = 1'000'000;
constexpr std::size_t fewest_phases = 100;

std::size_t most_slices(const RunContext& run) {
  if (run.spans_nodes) return most_recent_slices_of_a_job;
  return run.phases.settled_until() > Moment::min() ? most_recent_slices : most_recent_slices_before_a_mark;
}

template <class T>
std::optional<T> mean_of(const PhaseTally::Sum& sum) {
  return sum.seconds > 0 ? std::optional{T{sum.amount / sum.seconds}} : std::nullopt;
}

template <class T>
std::optional<T> if_seen(double extreme) {
  return std::isfinite(extreme) ? std::optional{T{extreme}} : std::nullopt;
}

// This runs for each sample, so it writes in place.
void fill(PhaseTally& tally, const Tick& tick, const EnergyAccount& energy) {
  const Sample& sample = tick.sample;
  const double seconds = tick.weight.count();
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const auto sum_of = [&](const auto& reading, bool counts) {
    return reading && counts ? PhaseTally::Sum{reading->value * seconds, seconds} : PhaseTally::Sum{};
  };
  tally.energy = energy;
  tally.busy = sum_of(sample.busy, true);
  const bool could_tell = tick.at_power_limit || sample.throttle_reasons || sample.power;
  tally.capped = {tick.busy && tick.at_power_limit ? seconds : 0, could_tell ? seconds : 0};
  tally.clock = sum_of(sample.clock, true);
  tally.busy_clock = sum_of(sample.clock, tick.busy);
  tally.least_clock = sample.clock ? sample.clock->value : infinity;
  tally.least_busy_clock = tick.busy ? tally.least_clock : infinity;
  tally.hottest = sample.temperature ? sample.temperature->value : -infinity;
  tally.fullest = sample.memory_used ? sample.memory_used->value : -infinity;
}

}  // namespace

void PhaseTally::add(const PhaseTally& more, double share) {
  energy.add(more.energy, share);
  busy.add(more.busy, share);
  capped.add(more.capped, share);
  clock.add(more.clock, share);
  busy_clock.add(more.busy_clock, share);
  least_clock = std::min(least_clock, more.least_clock);
  least_busy_clock = std::min(least_busy_clock, more.least_busy_clock);
  hottest = std::max(hottest, more.hottest);
  fullest = std::max(fullest, more.fullest);
}

PhaseConditions PhaseTally::conditions() const {
  const bool was_busy = busy_clock.seconds > 0;
  return {.clock_mean = mean_of<Megahertz>(was_busy ? busy_clock : clock),
          .clock_min = if_seen<Megahertz>(was_busy ? least_busy_clock : least_clock),
          .busy_mean = mean_of<Ratio>(busy),
          .power_capped = mean_of<Ratio>(capped),
          .power_mean = mean_of<Watts>({energy.integrated.amount.value, energy.integrated.covered.count()}),
          .temperature_peak = if_seen<Celsius>(hottest),
          .memory_peak = if_seen<Bytes>(fullest)};
}

std::size_t PhaseMeter::most_phases(const RunContext& run) {
  return std::max(fewest_phases, most_tallies / std::max<std::size_t>(run.gpu_count, 1));
}

void PhaseMeter::add(const Tick& tick, const EnergyAccount& energy) {
  const RunContext& run = gpu_.run;
  // A log has no marks, and where a part is judged, the phases are measured in the pass over the whole run.
  if (run.header.log || run.window.is_a_part() || !run.lifetime.start) return;
  const Span span{run.lifetime.clamp(tick.since), run.lifetime.clamp(tick.at)};
  if (span.length() <= 0s) return;
  const Moment waits_since = earlier_          ? earlier_->span.first
                             : recent_.empty() ? span.first
                                               : recent_[oldest_].span.first;
  if (run.phases.settled_until() > waits_since) settle();

  Slice& slice = take_place();
  slice.span = span;
  fill(slice.tally, tick, energy);
}

PhaseMeter::Slice& PhaseMeter::take_place() {
  if (oldest_ == 0 && recent_.size() < most_slices(gpu_.run)) return recent_.emplace_back();
  Slice& oldest = recent_[oldest_];
  if (!earlier_) earlier_ = Slice{oldest.span, {}};
  earlier_->span.last = oldest.span.last;
  earlier_->tally.add(oldest.tally);
  if (++oldest_ == recent_.size()) oldest_ = 0;
  return oldest;
}

void PhaseMeter::credit(const Slice& slice, Span part) {
  for (const auto& [span, phase] : gpu_.run.phases.touching(part)) {
    if (phase >= most_phases(gpu_.run)) continue;
    if (phase >= phases_.size()) phases_.resize(phase + 1);
    phases_[phase].add(slice.tally, part.within(span).length() / slice.span.length());
  }
}

[[gnu::noinline]] void PhaseMeter::settle() {
  const Moment until = gpu_.run.phases.settled_until();
  if (earlier_) {
    // A sum cannot be shared out, so where a mark lies within it, no phase gets any of it.
    const Span inner{earlier_->span.first + leeway, earlier_->span.last};
    if (until <= inner.first) return;
    const auto pieces = gpu_.run.phases.touching(inner);
    const bool has_no_mark =
        !pieces.empty() && std::ranges::all_of(pieces, [&](const PhaseTable::Piece& piece) {
          return piece.span.first <= inner.first && piece.span.last >= inner.last;
        });
    if (until >= inner.last && (has_no_mark || inner.length() <= 0s)) credit(*earlier_, earlier_->span);
    earlier_.reset();
  }

  std::ranges::rotate(recent_, recent_.begin() + static_cast<std::ptrdiff_t>(std::exchange(oldest_, 0)));
  auto slice = recent_.begin();
  for (; slice != recent_.end() && slice->span.last <= until; ++slice) credit(*slice, slice->span);
  if (slice != recent_.end() && slice->span.first < until) {
    credit(*slice, {slice->span.first, until});
    PhaseTally rest;
    rest.add(slice->tally, (slice->span.last - until) / slice->span.length());
    *slice = {{until, slice->span.last}, rest};
  }
  recent_.erase(recent_.begin(), slice);
}

}  // namespace gputare
