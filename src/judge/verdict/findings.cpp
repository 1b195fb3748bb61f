#include "judge/verdict/findings.hpp"

#include "base/text.hpp"

namespace gputare {
namespace {

Effect default_effect(Rule rule) {
  switch (rule) {
    case Rule::foreign_process:
    case Rule::clock_off_lock:
    case Rule::slow_clock:
    case Rule::throttled:
    case Rule::device_error:
    case Rule::sibling:
    case Rule::host_starved:
    case Rule::setting_changed: return Effect::contaminated;
    case Rule::not_logged:
    case Rule::unfinished_work:
    case Rule::unwatched_gpu:
    case Rule::unknown_process:
    case Rule::telemetry_gap: return Effect::inconclusive;
    case Rule::power_capped:
    case Rule::clock_moved:
    case Rule::gpu_unused:
    case Rule::lock_unverified:
    case Rule::presumed_ours:
    case Rule::unsupported:
    case Rule::straggler:
    case Rule::host_busy:
    case Rule::display_active:
    case Rule::unusual_setting: return Effect::note;
  }
  return Effect::inconclusive;
}

}  // namespace

Findings::Findings(std::vector<Finding>& all, const RunCase& run, std::string node,
                   std::optional<std::string> gpu)
    : all_(all), run_(run), node_(std::move(node)), gpu_(std::move(gpu)) {}

Effect Findings::effect_of(Rule rule) const {
  const auto chosen = run_.policy.effects.find(rule);
  return chosen != run_.policy.effects.end() ? chosen->second : default_effect(rule);
}

void Findings::add(Evidence evidence) {
  const Effect effect =
      std::min(effect_of(evidence.rule), evidence.only_a_note ? Effect::note : evidence.at_most);
  if (effect == Effect::off) return;

  const Span whole = run_.window.whole();
  const Span when = evidence.when.value_or(whole);
  // A damaged record's events may be out of order.
  const auto [first, last] = std::minmax(when.first, when.last);
  const Moment origin = run_.lifetime.start.value_or(whole.first);
  all_.push_back({.rule = evidence.rule,
                  .effect = effect,
                  .node = node_,
                  .gpu = gpu_,
                  .cause = std::move(evidence.cause),
                  .start = run_.window.clamp(first) - origin,
                  .end = run_.window.clamp(last) - origin,
                  .message = std::move(evidence.message),
                  .next_step = std::move(evidence.next_step),
                  .sag = evidence.sag});
}

bool Findings::outweighs(Rule spoken, Rule rule) const {
  return std::ranges::any_of(all_, [&](const Finding& finding) {
    return finding.rule == spoken && finding.node == node_ && finding.gpu == gpu_ &&
           finding.effect >= effect_of(rule);
  });
}

bool Findings::blames(Rule rule, const std::string& cause) const {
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
