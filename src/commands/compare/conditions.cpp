#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/quantity_text.hpp"
#include "base/stats/statistics.hpp"
#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "record/model/metric.hpp"

namespace gputare::comparing {
namespace {

// This is about one step of a GPU's clock.
constexpr double least_clock_difference = 0.01;
constexpr Celsius least_temperature_difference{5};

std::string models_of(const Summary& run) {
  std::map<std::string, int> counts;
  for (const GpuSummary& gpu : run.gpus) ++counts[gpu.info.name];
  std::vector<std::string> texts;
  texts.reserve(counts.size());
  for (const auto& [name, count] : counts)
    texts.push_back(count == 1 ? name : fmt::format("{} x {}", count, name));
  return join(texts, " + ");
}

template <class Unit>
std::optional<Unit> in_unit(const Mean& mean) {
  const auto value = mean.value();
  return value ? std::optional{Unit{*value}} : std::nullopt;
}

class ConditionsFold {
 public:
  explicit ConditionsFold(SideConditions& conditions) : conditions_(conditions) {}

  void add(const ComparedRun& trial) {
    const Summary& run = trial.summary;
    for (const GpuSummary& gpu : run.gpus) {
      conditions_.uuids.insert(gpu.info.uuid);
      conditions_.settings.insert(gpu.settings.any() ? to_text(gpu.settings) : "none");
    }
    if (!run.gpus.empty()) conditions_.models.insert(models_of(run));
    if (std::ranges::count(run.findings, RuleId::gpu_unused, &Finding::rule) > 0)
      ++conditions_.runs_without_gpu;
    if (std::ranges::count(run.findings, RuleId::clock_moved, &Finding::rule) > 0)
      ++conditions_.runs_with_moved_clock;
    if (!conditions_.metric_warning) conditions_.metric_warning = unfinished_work_in(trial);
    if (!trial.is_partial) add_readings(run);
    if (trial.is_whole_and_undisturbed()) add_consumption(run);
  }

  void finish() {
    conditions_.temperature = in_unit<Celsius>(temperature_);
    conditions_.power = in_unit<Watts>(power_);
    conditions_.energy = in_unit<Joules>(energy_);
    conditions_.power_capped = capped_.value() > 0.5;
  }

 private:
  void add_readings(const Summary& run) {
    Mean clock;
    for (const GpuSummary& gpu : run.gpus) {
      // An idle GPU's clock says nothing of how fast it would work.
      if (gpu.clock_median && gpu.clock_median->value > 0 && gpu.busy_time > 0s)
        clock.add(gpu.clock_median->value, 1);
      if (gpu.temperature_peak) temperature_.add(gpu.temperature_peak->value, 1);
    }
    if (const auto mean = clock.value()) conditions_.clocks.push_back(*mean);
    capped_.add(std::ranges::count(run.findings, RuleId::power_capped, &Finding::rule) > 0 ? 1 : 0, 1);
  }

  void add_consumption(const Summary& run) {
    for (const GpuSummary& gpu : run.gpus)
      if (gpu.power_mean) power_.add(gpu.power_mean->value, 1);
    if (run.energy.amount) energy_.add(run.energy.amount->value, 1);
  }

  SideConditions& conditions_;
  Mean temperature_;
  Mean power_;
  Mean energy_;
  Mean capped_;
};

std::array<const Side*, 2> both(const Side& first, const Side& side) { return {&first, &side}; }

/// Notes each side that was not seen to use a GPU, and returns whether the two differ in that.
bool compare_use(const Side& first, Side& side) {
  const auto never_used = [](const Side& one) {
    return one.conditions.runs_without_gpu == one.counted.size();
  };
  if (never_used(first) && never_used(side)) return false;
  bool differs = false;
  for (const Side* const one : both(first, side)) {
    const std::size_t runs = one->conditions.runs_without_gpu;
    if (runs == 0) continue;
    const auto how_often =
        never_used(*one) ? "" : fmt::format(" in {} of {} runs", runs, one->counted.size());
    side.differences.push_back(
        {"gpu-unused", fmt::format("{} was not seen to use a GPU{}", one->name, how_often)});
    differs = true;
  }
  return differs;
}

void note_metric_warnings(const Side& first, Side& side) {
  for (const Side* const one : both(first, side))
    if (const auto& warning = one->conditions.metric_warning)
      side.differences.push_back(
          {"metric-warning", fmt::format("{} has a warning ({})", one->name, warning->what)});
}

void note_moved_clocks(const Side& first, Side& side) {
  for (const Side* const one : both(first, side))
    if (const std::size_t runs = one->conditions.runs_with_moved_clock; runs > 0)
      side.differences.push_back({"clock-moved", fmt::format("the clock moved in {} of {}'s {} runs", runs,
                                                             one->name, one->counted.size())});
}

// A run that used no GPU lists all that were watched, so its list says nothing.
void compare_names(const SideConditions& first, Side& side, bool use_differs) {
  const SideConditions& own = side.conditions;
  const auto differs = [&](const char* condition, std::string_view subject, auto member) {
    if (own.*member == first.*member || (own.*member).empty() || (first.*member).empty()) return false;
    side.differences.push_back({condition, fmt::format("{} {} in place of {}", subject,
                                                       either_of(own.*member), either_of(first.*member))});
    return true;
  };
  const bool gpus_are_known = !use_differs && !own.uuids.empty() && !first.uuids.empty();
  if (gpus_are_known && !differs("gpu", "the GPU was", &SideConditions::models) && own.uuids != first.uuids)
    side.differences.push_back({"gpu", "it ran on another GPU of the same model"});
  differs("driver", "the driver was", &SideConditions::drivers);
  differs("settings", "the settings were", &SideConditions::settings);
}

void compare_readings(const SideConditions& first, Side& side, Ratio confidence) {
  const SideConditions& own = side.conditions;
  if (!first.clocks.empty() && !own.clocks.empty()) {
    const auto clock = unpaired_ratio(first.clocks, own.clocks);
    const auto interval = interval_of(clock, confidence.value);
    const double shift = clock.ratio() - 1;
    if (std::abs(shift) >= least_clock_difference && (!interval || interval->low > 1 || interval->high < 1)) {
      side.clock_ratio = clock.ratio();
      side.differences.push_back({"clock", fmt::format("the clock was {:.0f}% {}", std::abs(shift) * 100,
                                                       shift < 0 ? "lower" : "higher")});
    }
  }
  if (!first.temperature || !own.temperature) return;
  const Celsius gap{std::abs((*own.temperature - *first.temperature).value)};
  if (gap >= least_temperature_difference)
    side.differences.push_back(
        {"temperature", fmt::format("the GPU was {} {}", to_text(gap),
                                    own.temperature > first.temperature ? "hotter" : "cooler")});
}

}  // namespace

std::optional<Error> unfinished_work_in(const ComparedRun& trial) {
  for (const Metric& metric : trial.summary.metrics)
    if (left_work_undone(metric) && !is_failed_case(metric) && trial.counts_for(metric.name))
      return metric.error;
  return std::nullopt;
}

std::string either_of(const std::set<std::string>& texts) {
  return join(std::vector<std::string>{texts.begin(), texts.end()}, " or ");
}

void compare_conditions(Comparison& comparison) {
  for (Side& side : comparison.sides) {
    ConditionsFold fold{side.conditions};
    for (const std::size_t trial : side.counted) fold.add(comparison.trials[trial]);
    fold.finish();
    const Side& first = comparison.sides.front();
    if (&side == &first) continue;
    note_metric_warnings(first, side);
    const bool use_differs = compare_use(first, side);
    compare_names(first.conditions, side, use_differs);
    if (!use_differs) compare_readings(first.conditions, side, comparison.confidence);
    note_moved_clocks(first, side);
  }
}

}  // namespace gputare::comparing
