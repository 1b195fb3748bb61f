#include "session/suite/attempts.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/energy.hpp"
#include "judge/verdict/part.hpp"

namespace gputare {
namespace {

bool is_a_disturbance(const Finding& finding) {
  return finding.effect > Effect::note && finding.rule != RuleId::unfinished_work;
}

auto subject_of(const Finding& finding) {
  return std::tie(finding.rule, finding.node, finding.gpu, finding.cause);
}

/// Whether `finding` tells of the same trouble as `other`, and for some of the same time.
bool tells_of(const Finding& finding, const Finding& other) {
  return subject_of(finding) == subject_of(other) && finding.start <= other.end && other.start <= finding.end;
}

std::set<std::string> metric_names(const Summary& summary) {
  std::set<std::string> names;
  for (const Metric& metric : summary.metrics) names.insert(metric.name);
  return names;
}

void shift_times(Summary& run, Seconds offset) {
  const auto shift = [&](auto& timed) {
    for (auto& each : timed) {
      each.start += offset;
      each.end += offset;
    }
  };
  shift(run.findings);
  for (Phase& phase : run.phases) {
    shift(phase.stretches);
    shift(phase.findings);
  }
}

void add_time(std::optional<Seconds>& total, const std::optional<Seconds>& more) {
  if (more) total = total.value_or(0s) + *more;
}

/// A retry of one case may be too short to measure, and its energy is then taken from the mean power.
Energy energy_of_retry(const Energy& measured, const std::optional<Watts>& power,
                       const std::optional<Seconds>& duration) {
  if (measured.amount || !power || !duration || *duration >= 1s) return measured;
  return {Joules{power->value * duration->count()}, EnergyMethod::integrated_power,
          "rough, since a retry was short"};
}

/// The figures in a remark are of one attempt, and would contradict the sum's.
void add_attempts_energy(Energy& total, const Energy& more) {
  add_energy_to(total, more);
  if (total.amount && total.remark && total.remark->find("it gained") != std::string::npos)
    total.remark = "the energy counter disagreed in some attempt";
}

class AttemptMerger {
 public:
  void add(Summary run, Seconds offset) {
    shift_times(run, offset);
    if (runs_.empty()) {
      all_ = run;
      all_.phases.clear();
      all_.metrics.clear();
    } else {
      add_totals(run);
      all_.command_duration = offset + run.command_duration.value_or(0s);
    }
    lifetimes_.push_back({offset, offset + run.command_duration.value_or(0s)});
    add_cases(run);
    runs_.push_back(std::move(run));
  }

  Summary finish() && {
    all_.findings.clear();
    for (std::size_t attempt = 0; attempt < runs_.size(); ++attempt) add_findings(attempt);
    if (runs_.size() > 1) all_.judged_part = lifetimes_;
    return std::move(all_);
  }

 private:
  /// The GPUs' conditions stay those of the first attempt, which ran every case.
  void add_totals(const Summary& run) {
    add_time(all_.duration, run.duration);
    add_time(all_.cpu_time, run.cpu_time);
    add_time(all_.system_time, run.system_time);
    add_time(all_.driver_time, run.driver_time);
    std::optional<Watts> power = run.gpus.empty() ? std::nullopt : std::optional{Watts{0}};
    for (const GpuSummary& gpu : run.gpus)
      power = power && gpu.power_mean ? std::optional{*power + *gpu.power_mean} : std::nullopt;
    add_attempts_energy(all_.energy, energy_of_retry(run.energy, power, run.duration));
    if (all_.gate && run.gate) all_.gate->waited += run.gate->waited;
    for (const GpuSummary& again : run.gpus) {
      const auto gpu = std::ranges::find(all_.gpus, again.info.uuid,
                                         [](const GpuSummary& each) { return each.info.uuid; });
      if (gpu == all_.gpus.end()) {
        all_.gpus.push_back(again);
        continue;
      }
      gpu->samples += again.samples;
      gpu->busy_time += again.busy_time;
      add_time(gpu->driver_time, again.driver_time);
      add_attempts_energy(gpu->energy, energy_of_retry(again.energy, again.power_mean, run.duration));
    }
  }

  void add_cases(const Summary& run) {
    const auto measured = metric_names(run);
    for (const Phase& phase : run.phases) {
      // A retry that ended before it gave a case's figure leaves the earlier attempt standing.
      if (!runs_.empty() && !measured.contains(phase.name)) continue;
      const auto [known, is_new] = phases_.try_emplace(phase.name, Source{all_.phases.size()});
      Phase& standing = is_new ? all_.phases.emplace_back() : all_.phases[known->second.place];
      const int attempts = is_new ? 1 : standing.attempts + 1;
      standing = phase;
      standing.attempts = attempts;
      known->second.attempt = runs_.size();
      if (measured.contains(phase.name)) has_cases_ = true;
    }
    for (const Metric& metric : run.metrics) {
      const auto phase = phases_.find(metric.name);
      if (phase != phases_.end() && phase->second.attempt != runs_.size()) continue;
      if (phase == phases_.end() && !metric.value && metrics_.contains(metric.name)) continue;
      const auto [known, is_new] = metrics_.try_emplace(metric.name, all_.metrics.size());
      (is_new ? all_.metrics.emplace_back() : all_.metrics[known->second]) = metric;
    }
  }

  /// The disturbances of the cases whose last attempt this is, each once.
  [[nodiscard]] std::vector<Finding> disturbances_that_count(std::size_t attempt) const {
    std::vector<Finding> found;
    for (const Phase& phase : all_.phases) {
      if (phases_.at(phase.name).attempt != attempt) continue;
      for (const Finding& finding : phase.findings)
        if (is_a_disturbance(finding) && std::ranges::none_of(found, [&](const Finding& known) {
              return tells_of(known, finding) && known.effect >= finding.effect;
            }))
          found.push_back(finding);
    }
    return found;
  }

  void add_findings(std::size_t attempt) {
    const Summary& run = runs_[attempt];
    const std::vector<Finding> of_cases = disturbances_that_count(attempt);
    // Without cases there is only the run to judge, and a record that is cut short may lack some of them.
    const bool counts_whole = !has_cases_ || !run.complete;
    for (Finding finding : run.findings) {
      const bool counts =
          std::ranges::any_of(of_cases, [&](const Finding& own) { return tells_of(finding, own); });
      if (is_a_disturbance(finding) && !counts && !counts_whole) {
        finding.effect = Effect::note;
        finding.message += "; it touched no case's last attempt";
        finding.next_step.clear();
      } else if (finding.effect == Effect::note &&
                 (counts || (attempt > 0 && std::ranges::any_of(all_.findings, [&](const Finding& known) {
                               return subject_of(known) == subject_of(finding);
                             })))) {
        continue;
      }
      all_.findings.push_back(std::move(finding));
    }
  }

  struct Source {
    std::size_t place = 0;
    std::size_t attempt = 0;
  };

  Summary all_;
  /// The attempts whose command ran, with their times shifted.
  std::vector<Summary> runs_;
  std::vector<Stretch> lifetimes_;
  std::map<std::string, Source> phases_;
  std::map<std::string, std::size_t> metrics_;
  bool has_cases_ = false;
};

/// A retry that found the GPUs taken has failed at nothing, so the cases' verdicts still give the exit code.
void take_ending(Summary& all, const Summary& last) {
  all.run_id = last.run_id;
  all.record = last.record;
  all.complete = last.complete;
  if (last.outcome == Outcome::not_ready) return;
  all.outcome = last.outcome;
  all.exit_code = last.exit_code;
  all.error = last.error;
  all.restore_error = last.restore_error;
  all.restore_errors = last.restore_errors;
  all.command_exit_code = last.command_exit_code;
  all.command_signal = last.command_signal;
}

}  // namespace

void Attempt::observe(const Event& event) {
  if (const auto* const started = std::get_if<RunStarted>(&event.body)) header = *started;
  if (std::holds_alternative<CommandStarted>(event.body) && !command_start) command_start = event.time;
}

Summary merge_attempts(const std::vector<Attempt>& attempts, const Policy& policy,
                       const std::optional<Error>& lost) {
  AttemptMerger merger;
  std::optional<Time> origin;
  for (const auto& [summary, header, start] : attempts) {
    if (!start) continue;
    origin = origin.value_or(*start);
    merger.add(summary, *start - *origin);
  }
  if (!origin || is_a_part(policy.part)) return attempts.back().summary;

  Summary all = std::move(merger).finish();
  take_ending(all, attempts.back().summary);
  for (const Attempt& earlier : std::span{attempts}.first(attempts.size() - 1))
    all.earlier_records.push_back(earlier.summary.record);
  // No --rule softens this finding, since most of the cases may be missing.
  if (lost)
    all.findings.push_back({.rule = RuleId::telemetry_gap,
                            .effect = Effect::inconclusive,
                            .cause = "lost-attempt",
                            .end = all.command_duration.value_or(0s),
                            .message = lost->what,
                            .next_step = lost->next_step});
  rejudge_unfinished_work(all, policy);
  return all;
}

std::vector<const Phase*> spoiled_cases(const Summary& summary) {
  const auto measured = metric_names(summary);
  std::vector<const Phase*> spoiled;
  for (const Phase& phase : summary.phases)
    if (measured.contains(phase.name) && std::ranges::any_of(phase.findings, is_a_disturbance))
      spoiled.push_back(&phase);
  return spoiled;
}

}  // namespace gputare
