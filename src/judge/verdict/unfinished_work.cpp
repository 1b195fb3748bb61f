#include "judge/verdict/unfinished_work.hpp"

#include <set>

#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/findings.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_causes_of_unfinished_work = 8;

}  // namespace

void add_unfinished_work(Summary& summary, const RunContext& run) {
  std::set<std::string> causes;
  for (const Metric& metric : summary.metrics) {
    if (!left_work_undone(metric) || causes.size() == most_causes_of_unfinished_work) continue;
    const auto& [what, next_step] = *metric.error;
    if (causes.insert(what).second)
      Findings{summary.findings, run}.add({RuleId::unfinished_work, what, std::nullopt, what, next_step});
  }
}

void rejudge_unfinished_work(Summary& summary, const Policy& policy) {
  std::erase_if(summary.findings,
                [](const Finding& finding) { return finding.rule == RuleId::unfinished_work; });
  add_unfinished_work(summary, {.policy = policy, .window = {0s, summary.command_duration.value_or(0s)}});
  give_verdict(summary);
  summary.verdict_exit_code = exit_code_of(summary.verdict.value_or(Verdict::inconclusive), policy.fail_on);
  if (summary.outcome == Outcome::judged) summary.exit_code = summary.verdict_exit_code;
}

bool accepts_unfinished_work(const Summary& summary) {
  const auto chosen = summary.changed_rules.find(RuleId::unfinished_work);
  return chosen != summary.changed_rules.end() && chosen->second <= Effect::note;
}

}  // namespace gputare
