#include "judge/verdict/energy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

/// How often NVIDIA's counter moves.
constexpr Seconds counter_step = 100ms;
/// The readings around a shorter phase than this tell more of its neighbours than of the phase itself.
constexpr Seconds shortest_rough_stretch = 50ms;
/// Readings must span this much of the window to speak for all of it.
constexpr double least_coverage = 0.9;
/// The least and the most plausible power, as shares of the power limit. An idle RTX PRO 6000 draws 1.6% of
/// its limit.
constexpr double least_idle_draw = 0.005;
constexpr double most_draw = 2;
/// Where the limit is unknown, it is taken to lie between these.
constexpr Watts lowest_limit{15};
constexpr Watts highest_limit{2500};

Energy no_amount(std::string why) { return {.remark = std::move(why)}; }

void add_remark(Energy& energy, std::string_view remark) {
  energy.remark = (energy.remark ? *energy.remark + "; " : "").append(remark);
}

bool is_covered_by_twin(const EnergyShare& share, const EnergyShare* previous) {
  return previous != nullptr && *previous->node == *share.node && share.gpu->index > 0 &&
         previous->gpu->index == share.gpu->index - 1 && previous->gpu->power_covers_twin &&
         previous->energy.amount;
}

}  // namespace

void EnergyMeter::count(Point<Joules> point, Period period, Account& account) {
  if (counted_past_the_end_) return;
  counted_past_the_end_ = period == Period::after;
  if (!last_count_) {
    last_count_ = point;
    return;
  }
  const Span step{std::exchange(last_count_->at, point.at), point.at};
  const Joules growth = point.value - std::exchange(last_count_->value, point.value);
  if (period == Period::before) return;
  // The counter lags, so a step that reaches only just past CMD's time is all CMD's.
  const Seconds of_command = gpu_.run.lifetime.overlap(step);
  const Seconds length = step.length() - of_command <= counter_step ? of_command : step.length();
  const Seconds inside = gpu_.run.window.is_a_part() ? gpu_.run.window.overlap(step) : of_command;
  const double share = length > 0s ? inside / length : gpu_.run.window.is_a_part() ? 0 : 1;
  if (growth < Joules{0}) {
    account.counter_was_reset = share > 0;
  } else {
    account.counted = {growth * share, inside};
  }
}

void EnergyMeter::integrate(Point<Watts> point, bool is_busy, Account& account) {
  if (!last_power_) {
    last_power_ = point;
    return;
  }
  const Span step{std::exchange(last_power_->at, point.at), point.at};
  const Watts mean = (std::exchange(last_power_->value, point.value) + point.value) * 0.5;
  const bool is_a_gap = step.length() > gpu_.thresholds().gap_time + 2 * gpu_.node.interval;
  if (is_a_gap && !gpu_.run.header.log) return;
  const Seconds inside = gpu_.run.window.overlap(step);
  const Tally tally{Joules{mean.value * inside.count()}, inside};
  if (is_a_gap) {
    account.bridged = tally;
  } else {
    account.integrated = tally;
  }
  if (is_busy) account.busy = inside;
}

EnergyAccount EnergyMeter::add(const Tick& tick) {
  Account step;
  if (tick.sample.energy) count({tick.at, *tick.sample.energy}, tick.period, step);
  if (tick.sample.power) integrate({tick.at, *tick.sample.power}, tick.fully_busy, step);
  window_.add(step);
  return step;
}

bool EnergyMeter::agree(Joules counted, Joules integrated, const Extent& extent) const {
  // Each method may miss a step of its own at the ends of each stretch.
  const double slack =
      (counter_step + gpu_.node.interval) * static_cast<double>(extent.stretches) / extent.length;
  return std::abs((counted - integrated).value) <=
         std::max(counted, integrated).value * (gpu_.thresholds().energy_disagreement.value + slack);
}

bool EnergyMeter::is_plausible(Joules amount, const Account& account, const Extent& extent) const {
  const Watts mean{amount.value / extent.length.count()};
  const double least =
      std::max(least_idle_draw, gpu_.thresholds().least_busy_power.value * (account.busy / extent.length));
  return mean >= gpu_.power_limit.value_or(lowest_limit) * least &&
         mean <= gpu_.power_limit.value_or(highest_limit) * most_draw;
}

Energy EnergyMeter::arbitrate(Joules counted, Joules integrated, const Account& account,
                              const Extent& extent) const {
  if (const auto& log = gpu_.run.header.log; log && !log->has_times) {
    const Seconds fitting = gpu_.node.interval * (counted / integrated);
    return {counted, EnergyMethod::counter,
            fmt::format("its power fits that counter at --interval {:.0f}ms", fitting / 1ms), counted,
            integrated};
  }
  if (is_plausible(integrated, account, extent))
    return {integrated, EnergyMethod::integrated_power,
            "the energy counter disagrees: it gained " + to_text(counted), counted, integrated};
  if (is_plausible(counted, account, extent))
    return {counted, EnergyMethod::counter, "its readings of power are implausible", counted, integrated};
  return {std::nullopt, std::nullopt, "neither its energy counter nor its readings of power are plausible",
          counted, integrated};
}

Energy EnergyMeter::choose(const Account& account, const Extent& extent) const {
  const auto over_all_of_it = [&](const Tally& tally, const Tally& gaps) -> std::optional<Joules> {
    if (tally.covered <= 0s || tally.covered < extent.length * least_coverage) return std::nullopt;
    return (tally.amount + gaps.amount) * (extent.length / (tally.covered + gaps.covered));
  };
  const auto if_positive = [](std::optional<Joules> amount) {
    return amount > Joules{0} ? amount : std::nullopt;
  };
  const auto gained = account.counter_was_reset ? std::nullopt : over_all_of_it(account.counted, {});
  const auto counted = if_positive(gained);
  const auto integrated = if_positive(over_all_of_it(account.integrated, account.bridged));

  if (counted && (!integrated || agree(*counted, *integrated, extent)))
    return {counted, EnergyMethod::counter, std::nullopt, counted, integrated};
  if (counted) return arbitrate(*counted, *integrated, account, extent);
  if (gained && extent.length < 1s)
    return no_amount(fmt::format("the {} was too short to measure", extent.name));
  if (!integrated) {
    return no_amount(account.integrated.covered > 0s || account.counted.covered > 0s
                         ? fmt::format("its readings of power and energy do not cover the {}", extent.name)
                         : "it reported neither power nor energy");
  }

  // Without a counter to compare with, only the power of a busy GPU has a known lower bound.
  if (account.busy > extent.length / 2 && !is_plausible(*integrated, account, extent))
    return {std::nullopt, std::nullopt, "its readings of power are implausible", counted, integrated};

  Energy energy{integrated, EnergyMethod::integrated_power, std::nullopt, counted, integrated};
  if (account.counter_was_reset) {
    energy.remark = "the energy counter was reset";
  } else if (gained) {
    energy.remark = "the energy counter did not move";
  }
  if (account.bridged.covered > 0s)
    add_remark(energy, to_text(account.bridged.covered) + " without readings are interpolated");
  return energy;
}

bool EnergyMeter::is_too_short(const Extent& extent) const {
  // Inside a run, the readings at a stretch's ends are shared with its neighbours.
  const bool has_neighbours = extent.length < gpu_.run.lifetime.length();
  return extent.mean_stretch() <
         std::max(gpu_.thresholds().energy_window, has_neighbours ? gpu_.node.interval : 0s);
}

Energy EnergyMeter::settle(const Account& account, const Extent& extent) const {
  if (is_too_short(extent))
    return no_amount(fmt::format("the {}{} too short to measure", extent.name,
                                 extent.stretches > 1 ? "'s stretches were" : " was"));
  Energy energy = choose(account, extent);
  // A whole run has a reading at each end, so its counter is off by a step at each, whatever the interval.
  const bool has_own_ends =
      extent.length >= gpu_.run.lifetime.length() && energy.method == EnergyMethod::counter;
  if (energy.amount &&
      extent.mean_stretch() < 5 * (counter_step + (has_own_ends ? counter_step : gpu_.node.interval)))
    add_remark(energy, "rough, since so short a time holds few readings");
  if (energy.amount && gpu_.info.power_covers_twin) add_remark(energy, "it covers both dies of the board");
  return energy;
}

Energy EnergyMeter::total() const {
  const Window& window = gpu_.run.window;
  return settle(window_, window.is_a_part() ? Extent{"judged part", window.length(), window.stretches.size()}
                                            : Extent{"run", window.length(), 1});
}

Energy EnergyMeter::of_phase(const Phase& phase, const EnergyAccount& account) const {
  const Extent extent{"phase", phase.duration, phase.stretches.size()};
  if (!is_too_short(extent) || extent.mean_stretch() < shortest_rough_stretch) return settle(account, extent);
  // The counter may not have moved at all in so short a time, but the power has a reading on each side.
  Account by_power = account;
  by_power.counted = {};
  by_power.counter_was_reset = false;
  Energy energy = choose(by_power, extent);
  if (energy.amount) add_remark(energy, "rough, since it shares its readings with its neighbours");
  if (energy.amount && gpu_.info.power_covers_twin) add_remark(energy, "it covers both dies of the board");
  return energy.amount ? energy : settle(account, extent);
}

void add_energy_to(Energy& total, const Energy& more) {
  for (const auto member : {&Energy::amount, &Energy::counted, &Energy::integrated})
    total.*member =
        total.*member && more.*member ? std::optional{*(total.*member) + *(more.*member)} : std::nullopt;
  if (!more.amount || (total.amount && !total.remark)) total.remark = more.remark;
  if (!more.amount || (total.amount && more.method == EnergyMethod::integrated_power))
    total.method = more.method;
}

Energy total_energy(std::span<const EnergyShare> gpus) {
  if (gpus.empty()) return no_amount("no GPU was judged");
  const bool remark_is_shared = std::ranges::all_of(
      gpus, [&](const EnergyShare& share) { return share.energy.remark == gpus.front().energy.remark; });
  const bool one_node = *gpus.front().node == *gpus.back().node;

  Energy total{Joules{0}, EnergyMethod::counter, std::nullopt, Joules{0}, Joules{0}};
  for (const EnergyShare& share : gpus) {
    if (!share.energy.amount && is_covered_by_twin(share, &share == gpus.data() ? nullptr : &share - 1))
      continue;
    Energy more = share.energy;
    if (more.remark && !remark_is_shared)
      more.remark =
          fmt::format("{}GPU {}: {}", one_node ? "" : *share.node + " ", share.gpu->index, *more.remark);
    add_energy_to(total, more);
    if (!total.amount) break;
  }
  return total;
}

Energy total_energy(std::span<const GpuSummary> gpus) {
  std::vector<EnergyShare> shares;
  shares.reserve(gpus.size());
  for (const GpuSummary& gpu : gpus) shares.push_back({&gpu.node, &gpu.info, gpu.energy});
  return total_energy(std::span<const EnergyShare>{shares});
}

}  // namespace gputare
