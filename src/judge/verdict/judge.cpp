#include "judge/verdict/judge.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/overloaded.hpp"
#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/node_watch.hpp"
#include "judge/verdict/part.hpp"
#include "judge/verdict/phases.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/siblings.hpp"

namespace gputare {
namespace {

constexpr std::size_t most_nodes = 16'384;
constexpr std::size_t most_log_remarks = 8;

}  // namespace

class Judge::Fold {
 public:
  Fold(std::function<void(Policy&)> amend, std::vector<Span> part) : amend_(std::move(amend)) {
    adopt({});
    if (!part.empty()) run_.window = Window::of(std::move(part));
  }

  void give_up_on_part(Error why) { unknown_part_ = std::move(why); }

  void observe(const Event& event) {
    if (!outline_.admit(event.body)) return;
    const Moment at = moment_of(event.time);
    latest_ = std::max(latest_.value_or(at), at);
    std::visit(
        Overloaded{
            [&](const RunStarted& started) { begin(started); },
            [&](const GateEnded& gate) {
              if (!run_.header.log) add_gate(summary_, gate, event.node);
              run_.gate_skipped = gate.skipped;
            },
            [&](const CommandStarted& started) { start_command(at, started); },
            [&](const CommandEnded& ended) { end_command(at, ended); },
            [&](const Released& released) {
              if (released.error) summary_.restore_errors.push_back({event.node, *released.error});
            },
            [&](const RunEnded& ended) { end_ = ended; },
            [&](const Delegated& left) {
              for (const std::string& gpu : left.gpus) delegation(event.node, gpu);
              pass_to_node(event);
            },
            [&](const SiblingJudged& judged) { hear_sibling(event.node, judged); },
            [&](const Marked& mark) { run_.phases.mark(at, mark); },
            [](const WindowRead&) {},
            [&](const WatchStarted& watch) {
              first_interval_ = first_interval_.value_or(watch.interval);
              pass_to_node(event);
            },
            [&](const Trouble& trouble) { run_.header.log ? note_of_log(trouble) : pass_to_node(event); },
            [&](const MetricsRead& read) { summary_.metrics = read.metrics; },
            [&](const auto&) { pass_to_node(event); },
        },
        event.body);
  }

  Summary finish() {
    summary_.complete = run_.complete = end_.has_value();
    summary_.changed_rules = run_.policy.effects;
    if (end_) summary_.error = end_->error;
    if (end_) summary_.provenance.dirty = end_->dirty;
    settle_nodes(summary_);
    const bool known_not_to_have_run =
        !run_.lifetime.start && !run_.ended && (summary_.error || gate_stayed_shut());
    if (!known_not_to_have_run) judge();
    nodes_.clear();
    summary_.verdict_exit_code =
        exit_code_of(summary_.verdict.value_or(Verdict::inconclusive), run_.policy.fail_on);
    std::tie(summary_.outcome, summary_.exit_code) = outcome();
    if (summary_.outcome == Outcome::command_failed) summary_.command_exit_code = summary_.exit_code;
    return std::move(summary_);
  }

  [[nodiscard]] bool has_looked_since(Moment at) const {
    return std::ranges::all_of(nodes_, [&](const auto& node) { return node.second.has_looked_since(at); });
  }

  std::optional<Summary> finish_early(Moment asked, Moment now, std::optional<Span> stretch) {
    const auto last = run_.phases.last_ended(asked);
    if (!run_.lifetime.start || (stretch ? !lies_in_the_run(*stretch, now) : !last)) return std::nullopt;
    const Span span = stretch ? *stretch : last->span;
    const std::string name = stretch ? "that time" : run_.phases.names()[last->phase];
    const PhaseTable marked = std::exchange(run_.phases, {});
    run_.phases.mark(span.first, {name});
    run_.phases.mark(max_time(span.last, span.first + 1us), {});
    if (!run_.lifetime.end) end_lifetime(std::max(now, *latest_));
    run_.phases.close(run_.lifetime.whole());
    settle_nodes(summary_);
    measure_times(summary_, run_);
    if (!has_looked_since(asked))
      Findings{summary_.findings, run_}.add({RuleId::telemetry_gap, "no-look", std::nullopt,
                                             "the GPUs were not read at the phase's end", "run again"});
    judge_the_nodes();
    add_siblings_findings(summary_, run_);
    excuse_replaced_attempts(summary_.findings, marked, *run_.lifetime.start, span.last);
    reach_verdict(summary_, run_);
    judge_phases(summary_);
    Phase& phase = summary_.phases.front();
    // The meters have shared the samples out among all of the run's phases, and not to this one stretch.
    phase.energy = {};
    phase.conditions = {};
    summary_.exit_code = exit_code_of(phase.verdict, run_.policy.fail_on);
    return std::move(summary_);
  }

 private:
  [[nodiscard]] bool lies_in_the_run(Span span, Moment now) const {
    constexpr Seconds error_of_clocks = 100ms;
    return span.first >= *run_.lifetime.start - error_of_clocks && span.last <= now + error_of_clocks;
  }

  void adopt(Policy policy) {
    run_.policy = std::move(policy);
    if (amend_) amend_(run_.policy);
  }

  void begin(const RunStarted& started) {
    adopt(started.policy);
    run_.header = started;
    summary_.run_id = started.run_id;
    summary_.command = started.command;
    summary_.provenance = {.commit = started.git_commit, .labels = started.labels.value_or(Labels{})};
    // A log with no dates counts from 0.
    if (started.unix_time > 24h * 365) summary_.provenance.start = started.unix_time;
    run_.has_siblings = started.sibling_group.has_value();
    if (started.sibling_group)
      summary_.kinship = {*started.sibling_group,
                          started.sibling_count,
                          started.sibling_rank,
                          started.unix_time,
                          {},
                          run_.policy};
  }

  void start_command(Moment at, const CommandStarted& started) {
    run_.lifetime.start = at;
    if (!run_.window.is_a_part()) run_.window = run_.lifetime;
    run_.command = started.process;
    for (auto& [name, node] : nodes_) node.on_command_started();
  }

  void end_command(Moment at, const CommandEnded& ended) {
    run_.ended = ended;
    if (!run_.header.log) {
      summary_.command_exit_code = ended.exit_code;
      summary_.command_signal = ended.signal;
      summary_.cpu_time = ended.cpu_time;
      summary_.system_time = ended.system_time;
    }
    if (!run_.lifetime.start) return;
    if (at < *run_.lifetime.start) damage_ = "the command ends before it starts";
    end_lifetime(at);
  }

  void end_lifetime(Moment at) {
    run_.lifetime.end = std::max(at, *run_.lifetime.start);
    if (!run_.window.is_a_part()) run_.window = run_.lifetime;
    run_.phases.close(run_.lifetime.whole());
  }

  Delegation& delegation(const std::string& node, const std::string& gpu) {
    const std::string& where = node.empty() && !nodes_.empty() ? nodes_.begin()->first : node;
    const auto [known, is_new] = delegation_of_.try_emplace(gpu, summary_.delegated.size());
    if (is_new) summary_.delegated.push_back({where, gpu});
    return summary_.delegated[known->second];
  }

  void hear_sibling(const std::string& node, const SiblingJudged& judged) {
    for (const std::string& gpu : judged.gpus) {
      Delegation& left = delegation(node, gpu);
      left.run_id = judged.run_id;
      left.verdict = judged.verdict;
    }
  }

  /// In a log, a trouble is only a remark on how the log was read. Missing rows show by their times.
  void note_of_log(const Trouble& trouble) {
    if (log_remarks_.size() < most_log_remarks) log_remarks_.push_back(trouble.message);
  }

  [[nodiscard]] std::map<std::string, NodeWatch>::iterator find_node(const std::string& name) {
    return nodes_.size() == 1 && nodes_.begin()->first == name ? nodes_.begin() : nodes_.find(name);
  }

  void pass_to_node(const Event& event) {
    if (const auto* selected = std::get_if<Selected>(&event.body); selected != nullptr && summary_.kinship)
      for (const std::string& gpu : selected->gpus) summary_.kinship->watched.emplace(event.node, gpu);
    if (const auto* hello = std::get_if<Hello>(&event.body); hello != nullptr && nodes_.size() < most_nodes) {
      if (!nodes_.try_emplace(event.node, run_, event.node).second && !run_.header.log) {
        damage_ = "a node is described twice";
        return;
      }
      run_.spans_nodes = nodes_.size() > 1;
      run_.gpu_count += hello->gpus.size();
      summary_.known_gpus[event.node] = hello->gpus;
      summary_.simulated = summary_.simulated || is_simulated(*hello);
    }
    if (const auto node = find_node(event.node); node != nodes_.end()) {
      node->second.observe(event);
    } else if (event.node.empty() && !nodes_.empty()) {
      for (auto& [name, each] : nodes_) each.observe(event);
    } else {
      damage_ = "it speaks of a node that it does not describe";
    }
  }

  [[nodiscard]] bool gate_stayed_shut() const {
    return summary_.gate && !summary_.gate->ready && !summary_.gate->skipped;
  }

  void judge() {
    if (run_.lifetime.start) {
      if (!run_.lifetime.end) end_lifetime(*latest_);
      measure_times(summary_, run_);
      judge_the_nodes();
      add_siblings_findings(summary_, run_);
      drop_replaced_attempts(summary_, run_);
    }
    judge_the_record();
    add_unfinished_work(summary_, run_);
    reach_verdict(summary_, run_);
    judge_phases(summary_);
    if (run_.header.suite) share_findings_of_cases(summary_.phases);
    if (unknown_part_ && run_.lifetime.start) {
      withdraw_for_unknown_part(summary_, *unknown_part_);
      judge_the_record();
      rejudge_unfinished_work(summary_, run_.policy);
    }
    if (!summary_.delegated.empty() && summary_.gpus.empty())
      summary_.energy.remark = "other tasks watched its GPUs; gputare report sums the step's records";
  }

  void judge_the_nodes() {
    bool some_gpu_was_used = false;
    for (auto& [name, node] : nodes_) {
      node.close();
      some_gpu_was_used = some_gpu_was_used || node.saw_a_gpu_used();
    }
    std::vector<const GpuWatch*> judged;
    summary_.gpus.reserve(run_.gpu_count);
    for (const std::string& name : summary_.nodes)
      nodes_.at(name).conclude(summary_, some_gpu_was_used, judged);
    measure_phases(summary_.phases, run_, judged);
    if (run_.header.log) rules::judge_as_a_log(summary_, run_, judged, first_interval_.value_or(0s));
  }

  void judge_the_record() {
    Findings findings{summary_.findings, run_, summary_.nodes.size() == 1 ? summary_.nodes.front() : ""};
    for (const std::string& remark : log_remarks_)
      findings.add({RuleId::unsupported, remark, std::nullopt, remark});
    if (!end_) {
      const Moment last = run_.window.whole().last;
      findings.add({RuleId::telemetry_gap, "incomplete", Span{last, last},
                    run_.window.start ? "the record is incomplete, and is judged as far as it goes"
                                      : "the record is incomplete, and stops before the command starts",
                    "if gputare is still running, judge it again later; else run again"});
      if (!run_.window.start && !run_.ended) return;
    }
    const auto damaged = [](const std::string& how) {
      return Observation{RuleId::telemetry_gap, "damaged", std::nullopt, "the record is damaged: " + how,
                         "run again"};
    };
    if (const auto damage = outline_.damage() ? outline_.damage() : damage_)
      return findings.add(damaged(*damage));
    for (const std::string& name : summary_.nodes)
      if (const auto damage = nodes_.at(name).damage())
        Findings{summary_.findings, run_, name}.add(damaged(*damage));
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
  RunContext run_;
  Outline outline_;
  std::map<std::string, NodeWatch> nodes_;
  /// The place of each GPU in `summary_.delegated`.
  std::map<std::string, std::size_t> delegation_of_;
  std::optional<Moment> latest_;
  std::optional<Seconds> first_interval_;
  std::vector<std::string> log_remarks_;
  std::optional<RunEnded> end_;
  std::optional<std::string> damage_;
  std::optional<Error> unknown_part_;
  Summary summary_;
};

Judge::Judge() : Judge(nullptr) {}
Judge::Judge(std::function<void(Policy&)> amend, std::vector<Span> part)
    : fold_(std::make_unique<Fold>(std::move(amend), std::move(part))) {}
Judge::Judge(Judge&& other) noexcept = default;
Judge& Judge::operator=(Judge&& other) noexcept = default;
Judge::~Judge() = default;

void Judge::observe(const Event& event) { fold_->observe(event); }

void Judge::give_up_on_part(Error why) { fold_->give_up_on_part(std::move(why)); }

bool Judge::has_looked_since(Time time) const { return fold_->has_looked_since(moment_of(time)); }

std::optional<Summary> Judge::finish_early(Time asked, Time now, std::optional<Span> stretch) {
  return fold_->finish_early(moment_of(asked), moment_of(now), stretch);
}

Summary Judge::finish() { return fold_->finish(); }

}  // namespace gputare
