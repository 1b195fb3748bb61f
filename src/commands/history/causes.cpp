#include "commands/history/causes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "judge/metrics/meaning.hpp"
#include "output/formats/escape.hpp"

namespace gputare::history {
namespace {

/// How many runs on each side of a change tell what the state was.
constexpr std::size_t runs_on_a_side = 5;
constexpr std::size_t fewest_series_to_move_together = 4;
constexpr double share_that_moves_together = 0.8;
/// This is about one step of a GPU's clock.
constexpr double least_clock_change = 0.01;

struct Condition {
  const char* name;
  std::string Circumstances::* member;
  /// It takes the value before, and the value after.
  std::string_view wording;
};

constexpr std::array conditions{
    Condition{"driver", &Circumstances::driver, "the driver changed from {} to {}"},
    Condition{"gpu", &Circumstances::gpus, "the GPU changed from {} to {}"},
    Condition{"power-limit", &Circumstances::power_limit, "the power limit changed from {} to {}"},
    Condition{"command", &Circumstances::command, "the command changed from {} to {}"}};

/// The places of up to `runs_on_a_side` counted points before the one at `first`, and from it on.
std::pair<std::span<const std::size_t>, std::span<const std::size_t>> sides_of(const Series& series,
                                                                               std::size_t first) {
  const std::span<const std::size_t> all = series.counted;
  return {all.first(first).last(std::min(first, runs_on_a_side)),
          all.subspan(first).first(std::min(all.size() - first, runs_on_a_side))};
}

/// A pool of runners gives another GPU every night, so a value must have been steady on one side, and absent
/// from the other.
std::optional<Sign> change_of(const Condition& condition, const Series& series, std::size_t first) {
  const auto value_at = [&](std::size_t place) -> const std::string& {
    return series.points[place].run->circumstances.*condition.member;
  };
  const auto [before, after] = sides_of(series, first);
  const std::string& from = value_at(before.back());
  const std::string& to = value_at(after.front());
  if (from.empty() || to.empty() || from == to) return std::nullopt;
  const auto is_steady = [&](std::span<const std::size_t> side, const std::string& value) {
    return side.size() > 1 && std::ranges::count(side, value, value_at) == std::ssize(side);
  };
  const auto nearest_after = after.first(std::min(after.size(), shortest_piece));
  if ((!is_steady(before, from) && !is_steady(after, to)) ||
      std::ranges::count(nearest_after, from, value_at) > 0 || std::ranges::count(before, to, value_at) > 0)
    return std::nullopt;
  constexpr std::size_t longest = 60;
  return Sign{condition.name, fmt::format(fmt::runtime(condition.wording), output::shortened(from, longest),
                                          output::shortened(to, longest))};
}

std::vector<double> clocks_at(const Series& series, std::span<const std::size_t> places) {
  std::vector<double> clocks;
  for (const std::size_t place : places)
    if (const auto& clock = series.points[place].clock; clock && clock->value > 0)
      clocks.push_back(clock->value);
  return clocks;
}

/// Only a lower clock explains a loss, and only a higher one a gain. The clock must have moved by more than
/// it does from run to run, and by enough to explain a good part of the change.
std::optional<Sign> change_of_clock(const Series& series, const Difference& difference, std::size_t first,
                                    std::size_t last) {
  const auto before = clocks_at(series, sides_of(series, first).first);
  const auto after = clocks_at(series, sides_of(series, last).second);
  if (before.empty() || after.empty()) return std::nullopt;
  const double from = median_of(before);
  const double to = median_of(after);
  const bool is_worse = difference.outcome == Change::worse;
  const bool stands_out = is_worse ? to < std::ranges::min(before) : to > std::ranges::max(before);
  const double least = std::max(least_clock_change, std::abs(std::log(difference.ratio)) / 4);
  if (!stands_out || std::abs(std::log(to / from)) < least) return std::nullopt;
  return Sign{"clock", fmt::format("the clock {} from {} to {}", is_worse ? "fell" : "rose",
                                   to_text(Megahertz{from}), to_text(Megahertz{to}))};
}

/// How much worse a series got at this run, as a logarithm. It is unset if the run does not count in it.
std::optional<double> loss_at(const Series& series, const StoredRun* run) {
  const auto place = std::ranges::lower_bound(series.counted, run, {},
                                              [&](std::size_t at) { return series.points[at].run; });
  if (place == series.counted.begin() || place == series.counted.end() || series.points[*place].run != run)
    return std::nullopt;
  const auto first = place - series.counted.begin();
  const auto [before, after] = sides_of(series, static_cast<std::size_t>(first));
  const auto logs = series.logs.begin() + first;
  const double rise =
      median_of({logs, logs + std::ssize(after)}) - median_of({logs - std::ssize(before), logs});
  return series.metric.better == Better::higher ? -rise : rise;
}

/// A tool may mean 1,024 by a prefix, which then makes a step of 2.4%.
std::optional<Sign> change_of_unit(const Point& before, const Point& after) {
  if (before.own_unit.empty() || after.own_unit.empty() || conversion_factor(before.own_unit, after.own_unit))
    return std::nullopt;
  return Sign{"unit", fmt::format("the unit changed from {} to {}", before.own_unit, after.own_unit)};
}

bool is_the_same_code(const StoredRun& a, const StoredRun& b) {
  return !a.commit.empty() && a.commit == b.commit && !a.dirty && !b.dirty &&
         a.circumstances.command == b.circumstances.command;
}

}  // namespace

Causes::Causes(const History& history) : threshold_(history.threshold) {
  for (const Series& series : history.series) by_setup_[*series.setup].push_back(&series);
}

std::optional<Sign> Causes::moved_together(const Setup& setup, const StoredRun* run, Change outcome) {
  const auto [known, is_new] = known_.try_emplace({run, outcome});
  if (!is_new) return known->second;
  std::size_t all = 0;
  std::size_t moved = 0;
  for (const Series* const series : by_setup_[setup]) {
    const auto loss = loss_at(*series, run);
    if (!loss) continue;
    ++all;
    if ((outcome == Change::worse ? *loss : -*loss) > threshold_.value / 2) ++moved;
  }
  if (all >= fewest_series_to_move_together &&
      static_cast<double>(moved) >= share_that_moves_together * static_cast<double>(all))
    known->second = Sign{"together", fmt::format("{} of {} metrics moved together", moved, all)};
  return known->second;
}

void Causes::explain(Difference& difference, const Series& series, std::size_t earliest, std::size_t latest) {
  const auto counted_place = [&](std::size_t point) {
    return static_cast<std::size_t>(std::ranges::lower_bound(series.counted, point) - series.counted.begin());
  };
  const auto run_at = [&](std::size_t counted) { return series.points[series.counted[counted]].run; };
  const auto add = [&](std::optional<Sign> sign) {
    if (sign) difference.signs.push_back(std::move(*sign));
    return sign.has_value();
  };
  const bool is_a_step = difference.shape == Shape::step;
  const std::size_t first = counted_place(difference.first);
  for (const Condition& condition : conditions)
    for (std::size_t at = earliest; is_a_step && at <= latest; ++at)
      if (add(change_of(condition, series, at))) break;
  add(change_of_clock(series, difference, first, counted_place(difference.last)));
  if (is_a_step) add(moved_together(*series.setup, run_at(first), difference.outcome));

  const StoredRun& before = *run_at(earliest - 1);
  const StoredRun& after = is_a_step ? *run_at(latest) : *series.points[difference.last].run;
  if (std::ranges::any_of(difference.signs, [](const Sign& sign) { return sign.condition != "command"; })) {
    difference.cause = Cause::machine;
  } else if (is_the_same_code(before, after)) {
    difference.signs.push_back({"same-commit", "the commit stayed the same"});
  } else if (const auto& [driver, gpus, limit, command] = before.circumstances;
             !driver.empty() && driver == after.circumstances.driver &&
             limit == after.circumstances.power_limit) {
    difference.cause = Cause::code;
  }
  add(change_of_unit(series.points[difference.previous], series.points[difference.last]));
}

}  // namespace gputare::history
