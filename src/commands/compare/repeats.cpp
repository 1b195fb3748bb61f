#include <algorithm>
#include <map>

#include "commands/compare/analysis.hpp"

namespace gputare::comparing {
namespace {

/// The first of the planned orders that the metric has no good round in. Making up for that very order keeps
/// the metric's rounds balanced.
Order missing_order(const Comparison& comparison, std::span<const int> good_rounds,
                    std::span<const Order> planned) {
  std::map<int, Order> orders;
  for (const ComparedRun& trial : comparison.trials)
    if (trial.use != RunUse::warmup) orders[trial.round.value_or(0)].push_back(static_cast<int>(trial.side));
  std::map<Order, int> made;
  for (const int round : good_rounds) ++made[orders[round]];
  return *std::ranges::find_if(planned, [&](const Order& order) { return made[order]-- == 0; });
}

std::vector<int> good_rounds_of(const Comparison& comparison, const ComparedMetric& measure,
                                bool only_clean) {
  std::vector<int> rounds;
  for (const std::size_t trial : measure.trials.front())
    if (const int round = comparison.trials[trial].round.value_or(0);
        !only_clean || !measure.doubtful_rounds.contains(round))
      rounds.push_back(round);
  return rounds;
}

}  // namespace

std::optional<Repeat> next_repeat(const Comparison& comparison, std::span<const Order> planned,
                                  bool mends_doubt) {
  Repeat repeat{.lacking = std::vector<std::vector<std::string>>(comparison.sides.size())};
  std::optional<std::vector<int>> fewest;
  for (const ComparedMetric& measure : comparison.measures) {
    if (!measure.is_paired_up) continue;
    auto rounds = good_rounds_of(comparison, measure, mends_doubt);
    if (rounds.size() >= planned.size()) continue;
    if (!fewest || rounds.size() < fewest->size()) fewest = std::move(rounds);
    repeat.is_of_cases = repeat.is_of_cases && measure.is_a_case;
    for (std::size_t side = 0; side < comparison.sides.size(); ++side)
      if (measure.sides.contains(side))
        repeat.lacking[side].push_back(comparison.sides[side].own_name_of(measure.name));
  }
  if (!fewest) return std::nullopt;
  repeat.order = missing_order(comparison, *fewest, planned);
  return repeat;
}

}  // namespace gputare::comparing
