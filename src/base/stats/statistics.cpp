#include "base/stats/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

namespace gputare {

void Histogram::search_and_add(int value, double weight) {
  auto bin = std::ranges::lower_bound(bins_, value, {}, &Bin::value);
  const bool is_new = bin == bins_.end() || bin->value != value;
  // A full histogram would join this value with its nearer neighbour at once, and finding that pair is slow.
  if (is_new && bins_.size() == most_values && bin - bins_.begin() > 1 && bins_.end() - bin > 1) {
    Bin& nearer = value - bin[-1].value <= bin->value - value ? bin[-1] : *bin;
    if (std::abs(nearer.value - value) <= least_gap_ && weight <= nearer.weight) {
      nearer.weight += weight;
      return;
    }
  }
  if (is_new) bin = bins_.insert(bin, {value, 0});
  bin->weight += weight;
  places_[static_cast<std::size_t>(value) % places_.size()] = static_cast<unsigned char>(bin - bins_.begin());
  if (bins_.size() > most_values) join_closest();
}

// The heavier of the two bins keeps its value, so a value that most samples have is not moved.
void Histogram::join_closest() {
  least_gap_ = largest;
  for (auto bin = bins_.begin() + 1; bin + 2 < bins_.end(); ++bin)
    least_gap_ = std::min(least_gap_, bin[1].value - bin->value);
  auto low = bins_.begin() + 1;
  while (low[1].value - low->value != least_gap_) ++low;
  if (low[1].weight > low->weight) low->value = low[1].value;
  low->weight += low[1].weight;
  bins_.erase(low + 1);
}

std::optional<double> Histogram::quantile(double share) const {
  if (bins_.empty()) return std::nullopt;
  double below = 0;
  for (const auto& [value, weight] : bins_) {
    below += weight;
    if (share < 1 && below >= share * total_) return value;
  }
  return bins_.back().value;
}

Moments moments_without_spikes(std::span<const double> values) {
  constexpr std::size_t fewest_to_tell = 5;
  // Rounded figures can show no noise at all.
  constexpr double least_noise = 0.001;
  if (values.size() < fewest_to_tell) return moments_of(values);
  const double middle = median_of({values.begin(), values.end()});
  std::vector<double> nearest_first{values.begin(), values.end()};
  std::ranges::sort(nearest_first, {}, [&](double value) { return std::abs(value - middle); });
  // The spikes of a sample would hide each other, so each is held against only the values that are nearer.
  // A quarter of the values at most can be spikes.
  const std::size_t sure = values.size() - values.size() / 4;
  Moments kept = moments_of(std::span{nearest_first}.first(sure));
  const double reach = t_quantile(1 - 5e-4 / static_cast<double>(values.size()), kept.count - 1);
  for (const double value : std::span{nearest_first}.subspan(sure)) {
    // The nearest three quarters of normal noise have little more than half of its deviation.
    const double narrowed = 1 + 3 * (1 - kept.count / static_cast<double>(values.size()));
    if (std::abs(value - kept.mean) > reach * narrowed * std::max(std::sqrt(kept.variance()), least_noise))
      break;
    kept.add(value);
  }
  return kept;
}

double t_quantile(double p, double freedom) {
  namespace policies = boost::math::policies;
  // The policy turns off exceptions, and also long double, which is slow where it is emulated.
  using Policy =
      policies::policy<policies::domain_error<policies::ignore_error>,
                       policies::overflow_error<policies::ignore_error>,
                       policies::evaluation_error<policies::ignore_error>, policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, Policy>{freedom}, p);
}

}  // namespace gputare
