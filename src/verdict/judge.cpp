#include "verdict/judge.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/overloaded.hpp"
#include "verdict/node_watch.hpp"
#include "verdict/outline.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_nodes = 16'384;

Verdict verdict_of(std::span<const Finding> findings) {
  Effect gravest = Effect::note;
  for (const Finding& finding : findings) gravest = std::max(gravest, finding.effect);
  if (gravest == Effect::contaminated) return Verdict::contaminated;
  return gravest == Effect::inconclusive ? Verdict::inconclusive : Verdict::clean;
}

/// Within an effect they follow the table of rules, and within a rule they keep their order.
std::vector<Finding> gravest_first(const std::vector<Finding>& findings) {
  std::vector<Finding> sorted;
  for (const Effect effect : {Effect::contaminated, Effect::inconclusive, Effect::note}) {
    for (const auto& rule : names(Rule{})) {
      std::ranges::copy_if(findings, std::back_inserter(sorted), [&](const Finding& finding) {
        return finding.effect == effect && finding.rule == rule.value;
      });
    }
  }
  return sorted;
}

int exit_code_of(Verdict verdict, FailOn fail_on) {
  if (verdict == Verdict::contaminated && fail_on != FailOn::never) return exit_code::contaminated;
  if (verdict == Verdict::inconclusive && fail_on == FailOn::inconclusive) return exit_code::inconclusive;
  return exit_code::ok;
}

}  // namespace

class Judge::Fold {
 public:
  explicit Fold(std::function<void(Policy&)> amend) : amend_(std::move(amend)) { adopt({}); }

  void observe(const Event& event) {
    if (!outline_.admit(event.body)) return;
    const Moment at = moment_of(event.time);
    latest_ = std::max(latest_.value_or(at), at);
    std::visit(Overloaded{
                   [&](const RunStarted& started) { begin(started); },
                   [&](const GateEnded& gate) {
                     summary_.gate = gate;
                     run_.gate_skipped = gate.skipped;
                   },
                   [&](const CommandStarted& started) { start_command(at, started); },
                   [&](const CommandEnded& ended) { end_command(at, ended); },
                   [&](const Released& released) {
                     if (released.error) summary_.restore_error = released.error;
                   },
                   [&](const RunEnded& ended) { end_ = ended; },
                   [](const Marked&) {},
                   [&](const auto&) { pass_to_node(at, event); },
               },
               event.body);
  }

  Summary finish() {
    summary_.complete = run_.complete = end_.has_value();
    summary_.changed_rules = run_.policy.effects;
    if (end_) summary_.error = end_->error;
    const bool known_not_to_have_run =
        !run_.window.start && !run_.ended && (summary_.error || gate_stayed_shut());
    if (!known_not_to_have_run) judge();
    summary_.verdict_exit_code =
        exit_code_of(summary_.verdict.value_or(Verdict::inconclusive), run_.policy.fail_on);
    std::tie(summary_.outcome, summary_.exit_code) = outcome();
    if (summary_.outcome == Outcome::command_failed) summary_.command_exit_code = summary_.exit_code;
    return std::move(summary_);
  }

 private:
  void adopt(Policy policy) {
    run_.policy = std::move(policy);
    if (amend_) amend_(run_.policy);
  }

  void begin(const RunStarted& started) {
    adopt(started.policy);
    run_.identity = {.run_id = started.run_id, .lead = started.lead};
    summary_.run_id = started.run_id;
    summary_.command = started.command;
  }

  void start_command(Moment at, const CommandStarted& started) {
    run_.window.start = at;
    run_.identity.command = started.process;
    for (auto& [name, node] : nodes_) node.on_command_started();
  }

  void end_command(Moment at, const CommandEnded& ended) {
    run_.ended = ended;
    summary_.command_exit_code = ended.exit_code;
    summary_.command_signal = ended.signal;
    if (!run_.window.start) return;
    if (at < *run_.window.start) damage_ = "the command ends before it starts";
    run_.window.end = std::max(at, *run_.window.start);
  }

  void pass_to_node(Moment at, const Event& event) {
    if (const auto* hello = std::get_if<Hello>(&event.body); hello != nullptr && nodes_.size() < most_nodes) {
      if (!nodes_.try_emplace(event.node, run_, event.node).second) {
        damage_ = "a node is described twice";
        return;
      }
      summary_.nodes.push_back(event.node);
      summary_.known_gpus[event.node] = hello->gpus;
      summary_.simulated = summary_.simulated || is_simulated(*hello);
    }
    if (const auto node = nodes_.find(event.node); node != nodes_.end()) {
      node->second.observe(at, event.body);
    } else if (event.node.empty() && !nodes_.empty()) {
      for (auto& [name, each] : nodes_) each.observe(at, event.body);
    } else {
      damage_ = "it speaks of a node that it does not describe";
    }
  }

  [[nodiscard]] bool gate_stayed_shut() const {
    return summary_.gate && !summary_.gate->ready && !summary_.gate->skipped;
  }

  void judge() {
    if (run_.window.start) {
      if (!run_.window.end) run_.window.end = latest_;
      summary_.duration = run_.window.length();
      for (auto& [name, node] : nodes_) node.conclude(summary_);
    }
    judge_the_record();
    summary_.findings = gravest_first(summary_.findings);
    summary_.verdict = verdict_of(summary_.findings);
    summary_.energy = total_energy(summary_.gpus);
    for (const GpuSummary& gpu : summary_.gpus)
      if (gpu.driver_time) summary_.driver_time = summary_.driver_time.value_or(0s) + *gpu.driver_time;
  }

  void judge_the_record() {
    Findings findings{summary_.findings, run_, summary_.nodes.size() == 1 ? summary_.nodes.front() : ""};
    if (!end_) {
      const Moment last = run_.window.whole().last;
      findings.add({Rule::telemetry_gap, "incomplete", Span{last, last},
                    run_.window.start ? "the record is incomplete, and is judged as far as it goes"
                                      : "the record is incomplete, and stops before the command starts",
                    "if gputare is still running, judge it again later; else run again"});
      if (!run_.window.start && !run_.ended) return;
    }
    auto damage = outline_.damage();
    if (!damage) damage = damage_;
    for (const auto& [name, node] : nodes_)
      if (!damage) damage = node.damage();
    if (damage)
      findings.add(
          {Rule::telemetry_gap, "damaged", std::nullopt, "the record is damaged: " + *damage, "run again"});
  }

  [[nodiscard]] std::pair<Outcome, int> outcome() const {
    if (summary_.restore_error) return {Outcome::restore_failed, exit_code::restore_failed};
    if (summary_.error) {
      const int code = end_->exit_code.value_or(exit_code::error);
      const bool blames_command = code == exit_code::cannot_execute || code == exit_code::not_found;
      return {blames_command ? Outcome::command_failed : Outcome::error, code == 0 ? exit_code::error : code};
    }
    if (!summary_.verdict) return {Outcome::not_ready, exit_code::not_ready};
    if (run_.ended && run_.ended->passed_time_limit) return {Outcome::time_limit, exit_code::time_limit};
    if (run_.ended && run_.ended->exit_code != 0) return {Outcome::command_failed, run_.ended->exit_code};
    return {Outcome::judged, summary_.verdict_exit_code};
  }

  std::function<void(Policy&)> amend_;
  RunCase run_;
  Outline outline_;
  std::map<std::string, NodeWatch> nodes_;
  std::optional<Moment> latest_;
  std::optional<RunEnded> end_;
  std::optional<std::string> damage_;
  Summary summary_;
};

Judge::Judge() : Judge(nullptr) {}
Judge::Judge(std::function<void(Policy&)> amend) : fold_(std::make_unique<Fold>(std::move(amend))) {}
Judge::Judge(Judge&& other) noexcept = default;
Judge& Judge::operator=(Judge&& other) noexcept = default;
Judge::~Judge() = default;

void Judge::observe(const Event& event) { fold_->observe(event); }

Summary Judge::finish() { return fold_->finish(); }

}  // namespace gputare
