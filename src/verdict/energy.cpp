#include "verdict/energy.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

/// How often NVIDIA's counter moves.
constexpr Seconds counter_step = 100ms;
/// Readings must span this much of the window to speak for all of it.
constexpr double least_coverage = 0.9;
constexpr std::string_view too_short = "the run was too short to measure";

Energy no_amount(std::string_view why) { return {.remark = std::string{why}}; }

bool is_covered_by_twin(const GpuSummary& gpu, const GpuSummary* previous) {
  return previous != nullptr && previous->node == gpu.node && gpu.info.index > 0 &&
         previous->info.index == gpu.info.index - 1 && previous->info.power_covers_twin &&
         previous->energy.amount;
}

}  // namespace

void EnergyMeter::add(const Tick& tick) {
  const Window& window = gpu_.run.window;
  if (const auto step = counter_.step(tick.at, tick.place, tick.sample.energy)) {
    const Seconds inside = window.overlap(step->span);
    // The counter lags, so a step that reaches only just past the window is taken whole.
    const bool whole = step->span.length() - inside <= counter_step;
    counted_.amount += step->growth * (whole ? 1 : inside / step->span.length());
    counted_.covered += inside;
  }

  if (!tick.sample.power) return;
  const PowerPoint point{tick.at, *tick.sample.power};
  if (last_power_ && point.at - last_power_->at <= gpu_.thresholds().gap_time + 2 * gpu_.node.interval) {
    const Seconds inside = window.overlap({last_power_->at, point.at});
    integrated_.amount += Joules{(last_power_->power + point.power).value / 2 * inside.count()};
    integrated_.covered += inside;
  }
  last_power_ = point;
}

std::optional<Joules> EnergyMeter::over_whole_window(const Tally& tally) const {
  const Seconds length = gpu_.run.window.length();
  if (tally.covered <= 0s || tally.covered < length * least_coverage) return std::nullopt;
  return tally.amount * (length / tally.covered);
}

bool EnergyMeter::agree(Joules counted, Joules integrated) const {
  // Each method may miss a step of its own at the window's ends.
  const double slack = (counter_step + gpu_.node.interval) / gpu_.run.window.length();
  return std::abs((counted - integrated).value) <=
         std::max(counted, integrated).value * (gpu_.thresholds().energy_disagreement.value + slack);
}

Energy EnergyMeter::choose(std::optional<Joules> counted, std::optional<Joules> integrated) const {
  const bool counter_moved = counted && *counted > Joules{0};
  const bool has_power = integrated && *integrated > Joules{0};
  if (counter_moved && (!has_power || agree(*counted, *integrated))) return {counted, EnergyMethod::counter};
  if (counted && !counter_moved && gpu_.run.window.length() < 1s) return no_amount(too_short);
  if (!has_power) {
    return no_amount(integrated_.covered > 0s || counted_.covered > 0s
                         ? "its readings of power and energy do not cover the run"
                         : "it reported neither power nor energy");
  }

  Energy energy{integrated, EnergyMethod::integrated_power};
  if (counter_.was_reset()) {
    energy.remark = "the energy counter was reset";
  } else if (counter_moved) {
    energy.remark = "the energy counter disagrees: it gained " + to_text(*counted);
  } else if (counted) {
    energy.remark = "the energy counter did not move";
  }
  return energy;
}

Energy EnergyMeter::total() const {
  if (gpu_.run.window.length() < gpu_.thresholds().energy_window) return no_amount(too_short);
  Energy energy = choose(counter_.was_reset() ? std::nullopt : over_whole_window(counted_),
                         over_whole_window(integrated_));
  if (energy.amount && gpu_.info.power_covers_twin)
    energy.remark = (energy.remark ? *energy.remark + "; " : "") + "it covers both dies of the board";
  return energy;
}

Energy total_energy(std::span<const GpuSummary> gpus) {
  if (gpus.empty()) return no_amount("no GPU was judged");
  const bool remark_is_shared = std::ranges::all_of(
      gpus, [&](const GpuSummary& gpu) { return gpu.energy.remark == gpus.front().energy.remark; });
  const bool one_node = gpus.front().node == gpus.back().node;
  const auto remark_of = [&](const GpuSummary& gpu) -> std::optional<std::string> {
    if (remark_is_shared || !gpu.energy.remark) return gpu.energy.remark;
    return fmt::format("{}GPU {}: {}", one_node ? "" : gpu.node + " ", gpu.info.index, *gpu.energy.remark);
  };

  Energy total{Joules{0}, EnergyMethod::counter};
  for (const GpuSummary& gpu : gpus) {
    if (!gpu.energy.amount) {
      if (is_covered_by_twin(gpu, &gpu == gpus.data() ? nullptr : &gpu - 1)) continue;
      return {.remark = remark_of(gpu)};
    }
    *total.amount += *gpu.energy.amount;
    if (gpu.energy.method == EnergyMethod::integrated_power) total.method = gpu.energy.method;
    if (!total.remark) total.remark = remark_of(gpu);
  }
  return total;
}

}  // namespace gputare
