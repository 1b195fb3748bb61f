#include "judge/verdict/conclusion.hpp"

#include <algorithm>
#include <iterator>

#include "base/node_list.hpp"
#include "judge/verdict/energy.hpp"
#include "judge/verdict/stragglers.hpp"

namespace gputare {
namespace {

Verdict verdict_of(std::span<const Finding> findings) {
  Effect gravest = Effect::note;
  for (const Finding& finding : findings) gravest = std::max(gravest, finding.effect);
  if (gravest == Effect::contaminated) return Verdict::contaminated;
  return gravest == Effect::inconclusive ? Verdict::inconclusive : Verdict::clean;
}

/// Within an effect they follow the table of rules, and within a rule they keep their order.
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

void append_blockers(std::vector<Blocker>& all, std::vector<Blocker> more, const std::string& node) {
  for (Blocker& blocker : more) {
    if (!blocker.node && !node.empty()) blocker.node = node;
    all.push_back(std::move(blocker));
  }
}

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

}  // namespace gputare
