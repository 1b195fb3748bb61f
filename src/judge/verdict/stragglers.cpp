#include "judge/verdict/stragglers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "judge/verdict/findings.hpp"

namespace gputare {
namespace {

/// With less, the median clock may be that of a GPU waking up.
constexpr Seconds least_busy_time = 500ms;

bool is_comparable(const GpuSummary& gpu) {
  return gpu.busy_time >= least_busy_time && gpu.clock_median > Megahertz{0};
}

/// The lower median of two or more sorted clocks, with `own` left out.
Megahertz median_without(const std::vector<Megahertz>& clocks, Megahertz own) {
  const std::size_t middle = (clocks.size() - 2) / 2;
  return clocks[own <= clocks[middle] ? middle + 1 : middle];
}

std::vector<ClockRank> standings(const std::vector<GpuSummary>& gpus) {
  std::map<std::string, std::vector<Megahertz>> by_model;
  for (const GpuSummary& gpu : gpus)
    if (is_comparable(gpu)) by_model[gpu.info.name].push_back(*gpu.clock_median);
  for (auto& [model, clocks] : by_model) std::ranges::sort(clocks);

  std::vector<ClockRank> all;
  for (const GpuSummary& gpu : gpus) {
    const auto& clocks = by_model[gpu.info.name];
    if (is_comparable(gpu) && clocks.size() > 1)
      all.push_back({gpu.node, gpu.info.uuid, *gpu.clock_median, median_without(clocks, *gpu.clock_median)});
  }
  return all;
}

}  // namespace

void compare_twins(Summary& summary, const RunContext& run) {
  const std::vector<ClockRank> all = standings(summary.gpus);
  for (const auto& [node, gpu, clock, usual] : all) {
    if (clock >= usual * (1 - run.policy.thresholds.straggler.value)) continue;
    Findings{summary.findings, run, node, gpu}.add(
        {RuleId::straggler, "clock", std::nullopt,
         fmt::format("ran at {}, {} below its twins' {}", to_text(clock), to_text(Ratio{1 - clock / usual}),
                     to_text(usual))});
  }
  if (!all.empty())
    summary.slowest =
        std::ranges::min(all, {}, [](const ClockRank& gpu) { return gpu.clock / gpu.twins_clock; });
}

}  // namespace gputare
