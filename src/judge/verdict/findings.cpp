#include "judge/verdict/findings.hpp"

#include "base/text.hpp"

namespace gputare {

Effect default_effect(RuleId rule) {
  switch (rule) {
    case RuleId::foreign_process:
    case RuleId::clock_off_lock:
    case RuleId::slow_clock:
    case RuleId::throttled:
    case RuleId::device_error:
    case RuleId::sibling:
    case RuleId::host_starved:
    case RuleId::setting_changed: return Effect::contaminated;
    case RuleId::not_logged:
    case RuleId::unfinished_work:
    case RuleId::unwatched_gpu:
    case RuleId::unknown_process:
    case RuleId::telemetry_gap: return Effect::inconclusive;
    case RuleId::power_capped:
    case RuleId::clock_moved:
    case RuleId::gpu_unused:
    case RuleId::lock_unverified:
    case RuleId::presumed_ours:
    case RuleId::unsupported:
    case RuleId::straggler:
    case RuleId::host_busy:
    case RuleId::display_active:
    case RuleId::unusual_setting: return Effect::note;
  }
  return Effect::inconclusive;
}

Findings::Findings(std::vector<Finding>& all, const RunContext& run, std::string node,
                   std::optional<std::string> gpu)
    : all_(all), run_(run), node_(std::move(node)), gpu_(std::move(gpu)) {}

Effect Findings::effect_of(RuleId rule) const {
  const auto chosen = run_.policy.effects.find(rule);
  return chosen != run_.policy.effects.end() ? chosen->second : default_effect(rule);
}

void Findings::add(Observation observation) {
  const Effect effect =
      std::min(effect_of(observation.rule), observation.only_a_note ? Effect::note : observation.at_most);
  if (effect == Effect::off) return;

  const Span whole = run_.window.whole();
  const Span when = observation.when.value_or(whole);
  // A damaged record's events may be out of order.
  const auto [first, last] = std::minmax(when.first, when.last);
  const Moment origin = run_.lifetime.start.value_or(whole.first);
  all_.push_back({.rule = observation.rule,
                  .effect = effect,
                  .node = node_,
                  .gpu = gpu_,
                  .cause = std::move(observation.cause),
                  .start = run_.window.clamp(first) - origin,
                  .end = run_.window.clamp(last) - origin,
                  .message = std::move(observation.message),
                  .next_step = std::move(observation.next_step),
                  .sag = observation.sag});
}

bool Findings::outweighs(RuleId spoken, RuleId rule) const {
  return std::ranges::any_of(all_, [&](const Finding& finding) {
    return finding.rule == spoken && finding.node == node_ && finding.gpu == gpu_ &&
           finding.effect >= effect_of(rule);
  });
}

bool Findings::blames(RuleId rule, const std::string& cause) const {
  return std::ranges::any_of(all_, [&](const Finding& finding) {
    return finding.rule == rule && finding.node == node_ && finding.message.ends_with(cause);
  });
}

std::string in_words(std::vector<std::string> items) {
  if (items.size() < 2) return join(items, "");
  const std::string last = std::move(items.back());
  items.pop_back();
  return join(items, ", ") + " and " + last;
}

}  // namespace gputare
