#include "judge/verdict/conclusion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/node_list.hpp"
#include "base/quantity_text.hpp"
#include "judge/verdict/energy.hpp"
#include "judge/verdict/findings.hpp"
#include "judge/verdict/phases.hpp"

namespace gputare {
namespace {

void append_blockers(std::vector<Blocker>& all, std::vector<Blocker> more, const std::string& node) {
  for (Blocker& blocker : more) {
    if (!blocker.node && !node.empty()) blocker.node = node;
    all.push_back(std::move(blocker));
  }
}

/// With less busy time than this, the median clock may be that of a GPU waking up.
constexpr Seconds least_busy_time = 500ms;

bool is_comparable(const GpuSummary& gpu) {
  return gpu.busy_time >= least_busy_time && gpu.clock_median > Megahertz{0};
}

/// The lower median of two or more sorted clocks, with `own` left out.
Megahertz median_without(const std::vector<Megahertz>& clocks, Megahertz own) {
  const std::size_t middle = (clocks.size() - 2) / 2;
  return clocks[own <= clocks[middle] ? middle + 1 : middle];
}

std::vector<ClockRank> clock_ranks(const std::vector<GpuSummary>& gpus) {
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

/// Compares each judged GPU with the others of its model, on whichever node. It adds the `straggler`
/// findings, and names the slowest GPU.
void compare_twins(Summary& summary, const RunContext& run) {
  const std::vector<ClockRank> all = clock_ranks(summary.gpus);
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

constexpr const char* unknown_part_cause = "unknown-part";

constexpr std::size_t most_causes_of_unfinished_work = 8;

}  // namespace

void add_gate(Summary& summary, GateEnded gate, const std::string& node) {
  if (!summary.gate) summary.gate = GateEnded{.skipped = gate.skipped, .ready = gate.ready};
  GateEnded& all = *summary.gate;
  all.skipped = all.skipped && gate.skipped;
  all.ready = all.ready && gate.ready;
  all.waited = std::max(all.waited, gate.waited);
  append_blockers(all.blockers, std::move(gate.blockers), node);
  append_blockers(all.notes, std::move(gate.notes), node);
}

void settle_nodes(Summary& summary) {
  summary.nodes.clear();
  for (const auto& [node, gpus] : summary.known_gpus) summary.nodes.push_back(node);
  std::ranges::sort(summary.nodes, node_before);

  if (summary.restore_errors.empty()) return;
  const auto [node, error] = std::ranges::min(summary.restore_errors, node_before, &NodeError::node);
  summary.restore_error = error;
  if (summary.nodes.size() > 1 && !node.empty()) summary.restore_error->what = node + ": " + error.what;
}

std::vector<Finding> gravest_first(std::vector<Finding> findings) {
  std::vector<Finding> sorted;
  sorted.reserve(findings.size());
  for (const Effect effect : {Effect::contaminated, Effect::inconclusive, Effect::note}) {
    for (const auto& rule : names(RuleId{})) {
      for (Finding& finding : findings)
        if (finding.effect == effect && finding.rule == rule.value) sorted.push_back(std::move(finding));
    }
  }
  return sorted;
}

Verdict verdict_of(std::span<const Finding> findings) {
  Effect gravest = Effect::note;
  for (const Finding& finding : findings) gravest = std::max(gravest, finding.effect);
  if (gravest == Effect::contaminated) return Verdict::contaminated;
  return gravest == Effect::inconclusive ? Verdict::inconclusive : Verdict::clean;
}

void give_verdict(Summary& summary) {
  summary.findings = gravest_first(std::move(summary.findings));
  summary.verdict = verdict_of(summary.findings);
}

void reach_verdict(Summary& summary, const RunContext& run) {
  compare_twins(summary, run);
  give_verdict(summary);
  summary.energy = total_energy(summary.gpus);
  for (const GpuSummary& gpu : summary.gpus)
    if (gpu.driver_time) summary.driver_time = summary.driver_time.value_or(0s) + *gpu.driver_time;
}

int exit_code_of(Verdict verdict, FailOn fail_on) {
  if (verdict == Verdict::contaminated && fail_on != FailOn::never) return exit_code::contaminated;
  if (verdict == Verdict::inconclusive && fail_on == FailOn::inconclusive) return exit_code::inconclusive;
  return exit_code::ok;
}

void measure_times(Summary& summary, const RunContext& run) {
  const Moment origin = run.lifetime.whole().first;
  summary.command_duration = run.lifetime.length();
  summary.duration = run.window.length();
  for (const Span& stretch : run.window.stretches)
    summary.judged_part.push_back({stretch.first - origin, stretch.last - origin});
  summary.phases = run.phases.phases(origin);
}

void withdraw_for_unknown_part(Summary& summary, const Error& why) {
  summary.gpus.clear();
  summary.duration.reset();
  summary.slowest.reset();
  summary.driver_time.reset();
  summary.energy = {.remark = "the part to judge is unknown"};
  // No --rule softens this finding, since nothing has been judged.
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

void add_unfinished_work(Summary& summary, const RunContext& run) {
  std::map<std::string_view, Phase*> phases;
  if (std::ranges::any_of(summary.metrics, left_work_undone))
    for (Phase& phase : summary.phases) phases.emplace(phase.name, &phase);
  std::set<std::string> causes;
  for (const Metric& metric : summary.metrics) {
    if (!left_work_undone(metric)) continue;
    const auto phase = phases.find(metric.name);
    const bool is_a_case = phase != phases.end();
    const std::string what = (is_a_case ? metric.name + ": " : "") + metric.error->what;
    const Observation undone{RuleId::unfinished_work, what, std::nullopt, what, metric.error->next_step};
    if (causes.size() < most_causes_of_unfinished_work && causes.insert(what).second)
      Findings{summary.findings, run}.add(undone);
    if (is_a_case) Findings{phase->second->findings, run}.add(undone);
  }
}

void rejudge_unfinished_work(Summary& summary, const Policy& policy) {
  const auto is_undone = [](const Finding& finding) { return finding.rule == RuleId::unfinished_work; };
  std::erase_if(summary.findings, is_undone);
  for (Phase& phase : summary.phases) std::erase_if(phase.findings, is_undone);
  add_unfinished_work(summary, {.policy = policy, .window = {0s, summary.command_duration.value_or(0s)}});
  for (Phase& phase : summary.phases) blame_phase(phase, {});
  give_verdict(summary);
  summary.verdict_exit_code = exit_code_of(summary.verdict.value_or(Verdict::inconclusive), policy.fail_on);
  if (summary.outcome == Outcome::judged) summary.exit_code = summary.verdict_exit_code;
}

std::optional<Error> note_on_hidden_processes(const Summary& summary) {
  for (const Finding& finding : summary.findings)
    if (finding.cause == "hidden-processes" || finding.cause == "no-host-view")
      return Error{finding.message, finding.next_step};
  return std::nullopt;
}

bool accepts_unfinished_work(const Summary& summary) {
  const auto chosen = summary.changed_rules.find(RuleId::unfinished_work);
  return chosen != summary.changed_rules.end() && chosen->second <= Effect::note;
}

}  // namespace gputare
