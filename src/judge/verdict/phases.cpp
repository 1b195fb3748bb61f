#include "judge/verdict/phases.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/gpu_watch.hpp"

namespace gputare {
namespace {

/// A finding of the whole run is in every phase, so a phase keeps only the gravest.
constexpr std::size_t most_findings_of_a_phase = 16;

/// A finding starts at the last reading before it, and a mark may share the reading of one just before it.
constexpr Seconds lead_of_a_finding = 50ms;

/// The usual notes describe the run, and unfinished work is only the fault of the case that has it.
bool bears_on_phases(const Finding& finding) {
  return finding.rule != RuleId::unfinished_work &&
         (finding.effect != Effect::note || default_effect(finding.rule) != Effect::note);
}

}  // namespace

void measure_phases(std::span<Phase> phases, const RunContext& run, std::span<const GpuWatch* const> gpus) {
  const std::size_t most = PhaseMeter::most_phases(run);
  std::vector<EnergyShare> shares;
  for (std::size_t place = 0; place < phases.size(); ++place) {
    Phase& phase = phases[place];
    if (place >= most) {
      phase.energy.remark = fmt::format("on so many GPUs, only the first {} phases are measured", most);
      continue;
    }
    shares.clear();
    PhaseTally all;
    for (const GpuWatch* gpu : gpus) {
      const PhaseTally own = gpu->conditions().phases().of(place);
      all.add(own);
      shares.push_back({&gpu->context().node.name, &gpu->context().info,
                        gpu->conditions().energy().of_phase(phase, own.energy)});
    }
    phase.energy = total_energy(std::span<const EnergyShare>{shares});
    phase.conditions = all.conditions();
  }
}

void excuse_replaced_attempts(std::span<Finding> findings, const PhaseTable& phases, Moment origin,
                              Moment by) {
  auto replaced = phases.replaced_time(by, lead_of_a_finding);
  if (replaced.empty()) return;
  const Window spare = Window::of(std::move(replaced));
  for (Finding& finding : findings) {
    const Span span{origin + finding.start, origin + finding.end};
    if (finding.effect == Effect::note || !spare.holds(span) || !phases.reaches_only_replaced(span, by))
      continue;
    finding.effect = Effect::note;
    finding.message += "; it touched no phase's last attempt";
    finding.next_step.clear();
  }
}

void drop_replaced_attempts(Summary& summary, const RunContext& run) {
  std::size_t place = 0;
  std::erase_if(summary.phases, [&](const Phase& /*phase*/) { return run.phases.is_replaced(place++); });
  excuse_replaced_attempts(summary.findings, run.phases, run.lifetime.whole().first, run.window.whole().last);
}

void judge_phases(Summary& summary) {
  struct Piece {
    Stretch stretch;
    Phase* phase;
    /// The latest end of this piece and of those that start before it.
    Seconds furthest{0};
  };
  std::vector<Piece> pieces;
  for (Phase& phase : summary.phases)
    for (const Stretch& stretch : phase.stretches) pieces.push_back({stretch, &phase});
  std::ranges::sort(pieces, {}, [](const Piece& piece) { return piece.stretch.start; });
  Seconds furthest = Seconds::min();
  for (Piece& piece : pieces) piece.furthest = furthest = std::max(furthest, piece.stretch.end);

  std::vector<const Finding*> last_given(summary.phases.size());
  for (const Finding& finding : summary.findings) {
    if (!bears_on_phases(finding)) continue;
    // A finding that only borders on a phase does not reach into it, unless it has no length.
    const Seconds reach = finding.end > finding.start ? 0s : Seconds{1us};
    auto piece = std::ranges::partition_point(
        pieces, [&](const Piece& each) { return each.furthest <= finding.start - reach; });
    for (; piece != pieces.end() && piece->stretch.start < finding.end + reach; ++piece) {
      if (piece->stretch.end <= finding.start - reach) continue;
      auto& last = last_given[static_cast<std::size_t>(piece->phase - summary.phases.data())];
      if (std::exchange(last, &finding) != &finding &&
          piece->phase->findings.size() < most_findings_of_a_phase)
        piece->phase->findings.push_back(finding);
    }
  }
  for (Phase& phase : summary.phases) {
    // A phase with no length can be placed nowhere, and so shares the run's verdict.
    blame_phase(phase, phase.stretches.empty() ? summary.findings : std::span<const Finding>{});
  }
}

void share_findings_of_cases(std::span<Phase> cases) {
  constexpr Seconds shortest_timed_case = 1ms;
  for (std::size_t at = 1; at < cases.size(); ++at)
    if (cases[at].duration < shortest_timed_case && cases[at].verdict < cases[at - 1].verdict)
      blame_phase(cases[at], cases[at - 1].findings);
}

void blame_phase(Phase& phase, std::span<const Finding> findings) {
  std::ranges::copy_if(findings, std::back_inserter(phase.findings), bears_on_phases);
  if (phase.findings.size() > 1) phase.findings = gravest_first(std::move(phase.findings));
  phase.findings.resize(std::min(phase.findings.size(), most_findings_of_a_phase));
  phase.verdict = verdict_of(phase.findings);
}

std::vector<Phase> phases_beside_part(std::vector<Phase> of_whole, const Summary& part) {
  if (part.judged_part.empty() || part.phases.size() != of_whole.size()) return of_whole;
  std::vector<Span> stretches;
  stretches.reserve(part.judged_part.size());
  for (const auto& [start, end] : part.judged_part) stretches.push_back({start, end});
  const Window judged = Window::of(std::move(stretches));
  for (std::size_t place = 0; place < of_whole.size(); ++place) {
    const Phase& in_part = part.phases[place];
    if (!std::ranges::all_of(in_part.stretches,
                             [&](const Stretch& each) { return judged.holds({each.start, each.end}); }))
      continue;
    of_whole[place].verdict = in_part.verdict;
    of_whole[place].findings = in_part.findings;
  }
  return of_whole;
}

}  // namespace gputare
