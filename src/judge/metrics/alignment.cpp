#include "judge/metrics/alignment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>

#include "judge/metrics/meaning.hpp"

namespace gputare {
namespace {

struct Yardstick {
  std::string unit;
  double most_requests = 0;
};

void convert_to(const std::string& unit, Figure& figure) {
  // A figure that has no unit says nothing against the others'.
  const auto factor = figure.unit.empty() || unit.empty() ? 1 : conversion_factor(figure.unit, unit);
  if (figure.value && factor && std::isfinite(*figure.value * *factor)) {
    *figure.value *= *factor;
  } else if (figure.value) {
    figure.value.reset();
    figure.flaw.reset();
    figure.error = {fmt::format("it is in '{}', and in '{}' in another run", figure.unit, unit),
                    "have every run report it in one unit"};
  }
  figure.unit = unit;
}

void hold_against(double most_requests, Figure& figure) {
  if (!figure.value || figure.error || figure.completed_requests.value_or(most_requests) >= most_requests)
    return;
  figure.flaw = Flaw::unfinished_work;
  figure.error = {fmt::format("only {:.0f} requests were completed, against {:.0f} in another run",
                              *figure.completed_requests, most_requests),
                  "send every run the same requests, and see the server's log for those that failed"};
}

}  // namespace

void align_figures(std::span<std::vector<Figure>* const> runs, std::size_t leading) {
  std::unordered_map<std::string, Yardstick> by_name;
  for (const auto* const figures : runs.first(leading)) {
    for (const Figure& figure : *figures) {
      Yardstick& yardstick = by_name[figure.name];
      if (yardstick.unit.empty()) yardstick.unit = figure.unit;
      yardstick.most_requests = std::max(yardstick.most_requests, figure.completed_requests.value_or(0));
    }
  }
  for (auto* const figures : runs) {
    for (Figure& figure : *figures) {
      const Yardstick& yardstick = by_name[figure.name];
      convert_to(yardstick.unit, figure);
      hold_against(yardstick.most_requests, figure);
    }
  }
}

}  // namespace gputare
