#include "commands/validate/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "base/quantity_text.hpp"
#include "commands/validate/fields.hpp"

namespace gputare::validate {
namespace {

constexpr Seconds brief_stretch = 500ms;
/// NVIDIA's energy counter moves every 100 ms, so a shorter window is mostly rounding.
constexpr Seconds shortest_power_window = 1200ms;
constexpr Seconds shortest_power_stretch = 1500ms;

Seconds stretch_for(Field field, Seconds wanted) {
  return field == Field::power ? std::max(wanted, shortest_power_stretch) : wanted;
}

int step_count(const Trial& trial) {
  return std::max(1, static_cast<int>(std::lround(trial.duration / stretch_for(trial.field, trial.stretch))));
}

bool is_ramp(const Trial& trial) {
  const bool can_ramp = trial.field == Field::busy || trial.field == Field::memory ||
                        (number_of(trial.field) && trial.field <= Field::sm_occupancy);
  return can_ramp && trial.loads && !trial.at_maximum && !trial.least && !(trial.fast && trial.judges);
}

/// A link's load reaches the switch or the GPU at its far end, which others share.
std::size_t batch_size(const Trial& trial, std::size_t gpus) {
  if (!trial.loads) return gpus;
  if (is_link(trial.field)) return 1;
  return trial.batch == 0 ? gpus : std::min(gpus, static_cast<std::size_t>(trial.batch));
}

bool probes_alone(const Trial& trial, std::size_t gpus) {
  return trial.judges && trial.loads && !trial.fast && (is_ramp(trial) || batch_size(trial, gpus) > 1);
}

LoadKind load_for(const Trial& trial, LoadKind heavy) {
  if (!trial.loads) return LoadKind::idle;
  const auto number = number_of(trial.field);
  if (number && trial.at_maximum && trial.field <= Field::sm_occupancy) return LoadKind::occupancy;
  if (number) return *load_for_field(*number);
  if (trial.field == Field::busy) return LoadKind::duty_cycle;
  return unit_of(trial.field) == Unit::bytes ? LoadKind::memory : heavy;
}

void add_main_steps(std::vector<StepOrdered>& steps, const Trial& trial, StepOrdered step) {
  const int count = step_count(trial);
  const int unjudged = std::min(count - 1, static_cast<int>(std::ceil(trial.warm_up.value * count - 1e-9)));
  if (is_ramp(trial)) {
    for (int at = 0; at < count; ++at) {
      step.level = Ratio{static_cast<double>(at) / count};
      step.unjudged = at < unjudged ? 1 : 0;
      steps.push_back(step);
    }
    return;
  }
  if (!(trial.fast && trial.judges)) {
    step.stretches = count;
    step.unjudged = unjudged;
  }
  steps.push_back(std::move(step));
}

}  // namespace

std::vector<StepOrdered> plan_steps(const Trial& trial, const std::vector<std::string>& gpus,
                                    LoadKind heavy) {
  if (gpus.empty()) return {};
  const LoadKind kind = load_for(trial, heavy);
  const Seconds brief = stretch_for(trial.field, std::min(trial.stretch, brief_stretch));
  const StepOrdered rest{.role = StepRole::rest, .gpus = gpus, .stretch = brief};

  std::vector<StepOrdered> steps;
  if (trial.judges && trial.loads) steps.push_back(rest);
  const std::size_t batch = batch_size(trial, gpus.size());
  for (std::size_t first = 0; first < gpus.size(); first += batch) {
    const auto some = std::span{gpus}.subspan(first, std::min(batch, gpus.size() - first));
    add_main_steps(steps, trial,
                   {.gpus = {some.begin(), some.end()},
                    .kind = kind,
                    .level = Ratio{trial.loads ? 1.0 : 0.0},
                    .stretch = stretch_for(trial.field, trial.stretch)});
  }
  if (!probes_alone(trial, gpus.size())) return steps;
  steps.push_back(rest);
  for (const auto& gpu : gpus)
    steps.push_back(
        {.role = StepRole::alone, .gpus = {gpu}, .kind = kind, .level = Ratio{1}, .stretch = brief});
  return steps;
}

StepOrdered plan_aftermath(const Trial& trial, const std::vector<std::string>& gpus) {
  return {.role = StepRole::aftermath, .gpus = gpus, .stretch = trial.max_lag, .unjudged = 1};
}

std::string describe_plan(const Trial& trial) {
  if (!trial.loads) return fmt::format("no load, watched for {}", to_text(trial.duration));
  std::string text =
      is_ramp(trial) ? fmt::format("a ramp in {} steps", step_count(trial))
      : trial.fast && trial.judges
          ? "the full load until the first match"
          : "the full load for " + to_text(stretch_for(trial.field, trial.stretch) * step_count(trial));
  const std::size_t batch = batch_size(trial, trial.gpus.size());
  if (batch < trial.gpus.size())
    text += fmt::format(", {} at a time", batch == 1 ? "one GPU" : fmt::format("{} GPUs", batch));
  if (probes_alone(trial, trial.gpus.size()))
    text += trial.gpus.size() > 1 ? ", then each GPU alone" : ", then the full load";
  return text;
}

Seconds reading_window(Field field, Seconds stretch) {
  return field == Field::power ? std::max(stretch / 2, shortest_power_window) : stretch / 2;
}

int allowed_misses(const Trial& trial) {
  return trial.fast ? std::max(trial.retries, step_count(trial)) : trial.retries;
}

// One lag is allowed for the sensor, and two more to wait out a foreign process.
int most_stretches(const Trial& trial, const StepOrdered& step) {
  if (!trial.judges || step.unjudged >= step.stretches) return step.stretches;
  return step.stretches + static_cast<int>(std::ceil(3 * trial.max_lag / step.stretch)) +
         allowed_misses(trial) + 2;
}

}  // namespace gputare::validate
