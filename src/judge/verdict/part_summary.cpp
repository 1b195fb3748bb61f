#include "judge/verdict/part_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace gputare {
namespace {

constexpr const char* unknown_part_cause = "unknown-part";

Energy not_marked_by_all() { return {.remark = "not every task that watched a GPU marked it"}; }

void merge_phases(Summary& all, const Summary& task) {
  std::map<std::string, const Phase*> unmatched;
  for (const Phase& phase : task.phases) unmatched.emplace(phase.name, &phase);
  for (Phase& phase : all.phases) {
    const auto twin = unmatched.extract(phase.name);
    if (twin && twin.mapped()->duration > phase.duration) {
      phase.duration = twin.mapped()->duration;
      phase.stretches = twin.mapped()->stretches;
    }
    if (task.gpus.empty()) continue;
    const Energy more = twin ? twin.mapped()->energy : not_marked_by_all();
    if (all.gpus.empty()) {
      phase.energy = more;
    } else {
      add_energy_to(phase.energy, more);
    }
  }
  for (const Phase& phase : task.phases) {
    if (!unmatched.contains(phase.name)) continue;
    all.phases.push_back(phase);
    if (!all.gpus.empty()) all.phases.back().energy = not_marked_by_all();
  }
}

}  // namespace

void measure_times(Summary& summary, const RunContext& run) {
  const Moment origin = run.lifetime.whole().first;
  summary.command_duration = run.lifetime.length();
  summary.duration = run.window.length();
  for (const Span& stretch : run.window.stretches)
    summary.judged_part.push_back({stretch.first - origin, stretch.last - origin});
  summary.phases = run.phases.phases(origin);
}

void measure_phases(std::span<Phase> phases, std::span<const GpuWatch* const> gpus) {
  for (std::size_t period = 0; period < phases.size(); ++period) {
    Phase& phase = phases[period];
    if (period >= EnergyMeter::most_phases) {
      phase.energy.remark = fmt::format("only the first {} phases are measured", EnergyMeter::most_phases);
      continue;
    }
    std::vector<EnergyShare> shares;
    shares.reserve(gpus.size());
    for (const GpuWatch* gpu : gpus)
      shares.push_back({&gpu->subject().node.name, &gpu->subject().info,
                        gpu->conditions().energy().of_phase(phase, period)});
    phase.energy = total_energy(std::span<const EnergyShare>{shares});
  }
}

void withdraw_for_unknown_part(Summary& summary, const Error& why) {
  summary.gpus.clear();
  summary.duration.reset();
  // No --rule softens it: nothing has been judged.
  summary.findings = {{.rule = RuleId::telemetry_gap,
                       .effect = Effect::inconclusive,
                       .cause = unknown_part_cause,
                       .end = summary.command_duration.value_or(0s),
                       .message = why.what,
                       .next_step = why.next_step}};
}

std::optional<Error> why_part_is_unknown(const Summary& summary) {
  for (const Finding& finding : summary.findings)
    if (finding.cause == unknown_part_cause) return Error{finding.message, finding.next_step};
  return std::nullopt;
}

void merge_parts(Summary& all, const Summary& task) {
  if (task.duration > all.duration) all.judged_part = task.judged_part;
  all.duration = std::max(all.duration, task.duration);
  all.command_duration = std::max(all.command_duration, task.command_duration);
  merge_phases(all, task);
  // Most programs print their figures from one rank.
  std::map<std::string, std::size_t> place_of;
  for (std::size_t at = 0; at < all.metrics.size(); ++at) place_of.emplace(all.metrics[at].name, at);
  for (const Metric& metric : task.metrics) {
    const auto [known, is_new] = place_of.try_emplace(metric.name, all.metrics.size());
    if (is_new) {
      all.metrics.push_back(metric);
    } else if (!all.metrics[known->second].value && metric.value) {
      all.metrics[known->second] = metric;
    }
  }
}

}  // namespace gputare
