#include "base/stats/ratio.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/stats/statistics.hpp"

namespace gputare {
namespace {

// The order's effect costs a degree of freedom, which fewer rounds cannot spare.
constexpr std::size_t fewest_rounds_for_order = 6;
// This slack absorbs rounding, so that 102 against 100 is at a threshold of 2%, and not past it.
constexpr double rounding_slack = 1e-12;

std::vector<double> logs_of(std::span<const double> values) {
  std::vector<double> logs(values.size());
  std::ranges::transform(values, logs.begin(), [](double value) { return std::log(value); });
  return logs;
}

Moments log_moments(std::span<const double> values) { return moments_of(logs_of(values)); }

double log_ratio_of(const Pair& pair) { return std::log(pair.second) - std::log(pair.first); }

RatioEstimate with_runs(RatioEstimate estimate, int runs) {
  estimate.standard_error *= std::sqrt(static_cast<double>(estimate.runs) / runs);
  estimate.freedom *= (runs - 1.0) / (estimate.runs - 1.0);
  estimate.runs = runs;
  return estimate;
}

}  // namespace

Typical typical_of(std::span<const double> values) {
  const Moments logs = log_moments(values);
  return {std::exp(logs.mean), logs.count > 1 ? std::optional{std::sqrt(logs.variance())} : std::nullopt};
}

double RatioEstimate::ratio() const { return std::exp(log_ratio); }

RatioEstimate paired_ratio(std::span<const Pair> pairs) {
  Moments ratios;
  Moments lags;
  for (const Pair& pair : pairs) {
    ratios.add(log_ratio_of(pair));
    lags.add(pair.lag);
  }
  const auto runs = static_cast<int>(pairs.size());
  if (runs < 2) return {.log_ratio = ratios.mean, .runs = runs};
  if (pairs.size() < fewest_rounds_for_order || lags.squares == 0)
    return {ratios.mean, std::sqrt(ratios.variance() / ratios.count), ratios.count - 1, runs};

  // Fit a straight line to the ratios against the lag, and read it at a lag of zero.
  double products = 0;
  for (const Pair& pair : pairs) products += (pair.lag - lags.mean) * (log_ratio_of(pair) - ratios.mean);
  const double slope = products / lags.squares;
  const double variance = std::max(0.0, ratios.squares - slope * products) / (ratios.count - 2);
  return {ratios.mean - slope * lags.mean,
          std::sqrt(variance * (1 / ratios.count + lags.mean * lags.mean / lags.squares)), ratios.count - 2,
          runs};
}

RatioEstimate welch_estimate(double log_ratio, const Uncertainty& first, const Uncertainty& second) {
  const double variance = first.variance + second.variance;
  const double share = variance > 0 ? first.variance / variance : 0.5;
  return {log_ratio, std::sqrt(variance),
          1 / (share * share / first.freedom + (1 - share) * (1 - share) / second.freedom),
          static_cast<int>(std::min(first.freedom, second.freedom)) + 1};
}

RatioEstimate single_run_estimate(double log_ratio, double others, const Moments& noise) {
  if (noise.count < fewest_runs_to_tell_the_noise) return {.log_ratio = log_ratio, .runs = 1};
  return {log_ratio, std::sqrt(noise.variance() * (1 + 1 / others)), noise.count - 1, 1};
}

RatioEstimate unpaired_ratio(std::span<const double> first, std::span<const double> second) {
  if (first.size() == 1 || second.size() == 1) {
    const bool second_is_single = second.size() == 1;
    const Moments others = moments_without_spikes(logs_of(second_is_single ? first : second));
    const double away = std::log(second_is_single ? second.front() : first.front()) - others.mean;
    return single_run_estimate(second_is_single ? away : -away, others.count, others);
  }
  const Moments a = log_moments(first);
  const Moments b = log_moments(second);
  return welch_estimate(b.mean - a.mean, {a.variance() / a.count, a.count - 1},
                        {b.variance() / b.count, b.count - 1});
}

std::optional<RatioInterval> interval_of(const RatioEstimate& estimate, double confidence) {
  if (estimate.freedom <= 0) return std::nullopt;
  const double reach = t_quantile((1 + confidence) / 2, estimate.freedom) * estimate.standard_error;
  return RatioInterval{std::exp(estimate.log_ratio - reach), std::exp(estimate.log_ratio + reach)};
}

double confidence_of_each(double confidence, std::size_t count) {
  return 1 - (1 - confidence) / static_cast<double>(std::max<std::size_t>(count, 1));
}

Change decide(const RatioEstimate& estimate, const Criterion& criterion) {
  const auto interval = interval_of(estimate, criterion.confidence);
  if (!interval) return Change::undecided;
  const double threshold = criterion.threshold + rounding_slack;
  if (interval->low > 1 && estimate.ratio() > 1 + threshold)
    return criterion.higher_is_better ? Change::better : Change::worse;
  if (interval->high < 1 && estimate.ratio() < 1 - threshold)
    return criterion.higher_is_better ? Change::worse : Change::better;
  return interval->low >= 1 - threshold && interval->high <= 1 + threshold ? Change::same : Change::undecided;
}

std::optional<int> runs_to_decide(const RatioEstimate& estimate, const Criterion& criterion, int most) {
  const auto decides = [&](int runs) {
    return decide(with_runs(estimate, runs), criterion) != Change::undecided;
  };
  if (estimate.runs < 2 || estimate.freedom <= 0 || estimate.runs >= most || !decides(most))
    return std::nullopt;
  int enough = most;
  for (int too_few = estimate.runs; enough - too_few > 1;) {
    const int middle = too_few + (enough - too_few) / 2;
    (decides(middle) ? enough : too_few) = middle;
  }
  return enough;
}

std::vector<int> BalancedOrder::shuffled() {
  std::vector<int> numbers(static_cast<std::size_t>(sides_));
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::size_t left = numbers.size(); left > 1; --left)
    std::swap(numbers[left - 1], numbers[random_() % left]);
  return numbers;
}

std::vector<int> BalancedOrder::next() {
  if (rotations_left_.empty()) {
    first_row_ = shuffled();
    rotations_left_ = shuffled();
  }
  auto order = first_row_;
  std::ranges::rotate(order, order.begin() + rotations_left_.back());
  rotations_left_.pop_back();
  return order;
}

}  // namespace gputare
