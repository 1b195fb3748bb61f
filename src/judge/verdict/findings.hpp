#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

namespace gputare {

Effect default_effect(RuleId rule);

/// What a rule has seen. The policy decides which effect it has as a finding.
struct Observation {
  RuleId rule;
  std::string cause;
  /// The time that encloses it. If this is unset, it applies to the whole window.
  std::optional<Span> when;
  std::string message;
  std::string next_step;
  /// The observation is too weak to be more than a note, whatever the rule's effect is.
  bool only_a_note = false;
  /// The gravest effect that the observation can have.
  Effect at_most = Effect::contaminated;
  std::optional<SagCause> sag;
};

/// Turns the evidence about one GPU, one node or the run into findings, by the policy.
class Findings {
 public:
  Findings(std::vector<Finding>& all, const RunContext& run, std::string node = {},
           std::optional<std::string> gpu = {});

  void add(Observation observation);
  /// Whether `spoken` has a finding about the same GPU, node or run that is as grave as one of `rule` would
  /// be.
  [[nodiscard]] bool outweighs(RuleId spoken, RuleId rule) const;
  /// Whether a finding of this rule on this node already gives `cause` as its explanation.
  [[nodiscard]] bool blames(RuleId rule, const std::string& cause) const;
  [[nodiscard]] Findings about(const std::string& gpu) const { return {all_, run_, node_, gpu}; }

 private:
  [[nodiscard]] Effect effect_of(RuleId rule) const;

  std::vector<Finding>& all_;
  const RunContext& run_;
  std::string node_;
  std::optional<std::string> gpu_;
};

/// Joins the items as in "a", "a and b" or "a, b and c".
std::string in_words(std::vector<std::string> items);

}  // namespace gputare
