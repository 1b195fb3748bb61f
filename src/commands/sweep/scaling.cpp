#include <algorithm>
#include <cmath>

#include "base/stats/statistics.hpp"
#include "commands/sweep/study.hpp"

namespace gputare::sweep {
namespace {

constexpr double narrowest_span = 1.05;

/// cost = level + slope × (x − centre), where x = top / clock − 1. The two estimates are independent.
struct FittedLine {
  double centre = 0;
  double level = 0;
  double slope = 0;
  double level_variance = 0;
  double slope_variance = 0;

  [[nodiscard]] double at(double x) const { return level + slope * (x - centre); }
};

template <class Expected>
FittedLine fit_line(std::span<const Cost> runs, Megahertz top, Expected expected) {
  const auto sum = [&](auto term) {
    double total = 0;
    for (const Cost& run : runs) {
      const double x = top / run.clock - 1;
      total += term(x, run.cost) / std::pow(expected(x, run.cost), 2);
    }
    return total;
  };
  FittedLine line;
  const double weight = sum([](double /*x*/, double /*cost*/) { return 1.0; });
  line.centre = sum([](double x, double /*cost*/) { return x; }) / weight;
  line.level = sum([](double /*x*/, double cost) { return cost; }) / weight;
  const double spread = sum([&](double x, double /*cost*/) { return std::pow(x - line.centre, 2); });
  line.slope = sum([&](double x, double cost) { return (x - line.centre) * cost; }) / spread;
  const double noise = sum([&](double x, double cost) { return std::pow(cost - line.at(x), 2); }) /
                       static_cast<double>(runs.size() - 2);
  line.level_variance = noise / weight;
  line.slope_variance = noise / spread;
  return line;
}

}  // namespace

std::optional<Scaling> fit_scaling(std::span<const Cost> runs, Ratio confidence) {
  const auto is_positive = [](const Cost& run) { return run.cost > 0 && run.clock.value > 0; };
  if (runs.size() < 3 || !std::ranges::all_of(runs, is_positive)) return std::nullopt;
  const auto [slowest, fastest] =
      std::ranges::minmax(runs, {}, [](const Cost& run) { return run.clock.value; });
  const Megahertz top = fastest.clock;
  if (top / slowest.clock < narrowest_span) return std::nullopt;

  // Weighing each run by its own cost would favour those that chanced to be quick.
  const FittedLine rough = fit_line(runs, top, [](double /*x*/, double cost) { return cost; });
  const FittedLine line =
      fit_line(runs, top, [&](double x, double cost) { return std::max(rough.at(x), cost / 2); });
  const double whole = line.at(0);
  const double share = line.slope / whole;
  // The delta method, on slope / (level − slope × centre).
  const double error =
      std::sqrt(std::pow(line.level / whole, 2) * line.slope_variance + share * share * line.level_variance) /
      whole;
  if (!std::isfinite(error) || whole <= 0) return std::nullopt;
  const double margin = error * t_quantile((1 + confidence.value) / 2, static_cast<double>(runs.size() - 2));
  return Scaling{top, whole - line.slope, line.slope, share, share - margin, share + margin};
}

}  // namespace gputare::sweep
