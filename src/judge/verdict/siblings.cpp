#include "judge/verdict/siblings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/node_list.hpp"
#include "judge/metrics/per_token.hpp"
#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/energy.hpp"
#include "judge/verdict/findings.hpp"
#include "judge/verdict/phases.hpp"

namespace gputare {
namespace {

using GpuOnNode = std::pair<std::string, std::string>;

constexpr std::string_view give_all_records = "give gputare report the records of all the step's tasks";

Observation doubt_about_sibling(std::string cause, std::string message, std::string_view next_step) {
  return {.rule = RuleId::sibling,
          .cause = std::move(cause),
          .message = std::move(message),
          .next_step = std::string{next_step},
          .at_most = Effect::inconclusive};
}

std::optional<Observation> observation_of(const Delegation& gpu) {
  if (gpu.verdict == Verdict::clean) return std::nullopt;
  const std::string run = gpu.run_id.empty() ? "" : fmt::format(" (run {})", gpu.run_id);
  const std::string said =
      gpu.verdict ? fmt::format("found its run {}", name_of(*gpu.verdict)) : "gave no verdict";
  Observation observation =
      doubt_about_sibling(said, fmt::format("the task that watched it{} {}", run, said),
                          "see that task's summary, or " + std::string{give_all_records});
  if (gpu.verdict == Verdict::contaminated) observation.at_most = Effect::contaminated;
  return observation;
}

/// The records of a step's tasks that ran side by side.
struct Round {
  /// The places of these records among all the summaries.
  std::vector<std::size_t> members;
  std::set<GpuOnNode> watched;
  std::set<int> ranks;

  [[nodiscard]] bool has_room_for(const Kinship& task) const {
    if (task.rank) return !ranks.contains(*task.rank);
    return (!task.count || std::ssize(members) < *task.count) &&
           std::ranges::none_of(task.watched, [&](const GpuOnNode& gpu) { return watched.contains(gpu); });
  }
};

std::vector<Round> find_rounds(const std::vector<Summary>& summaries) {
  std::vector<Round> rounds;
  std::set<std::tuple<std::string, Seconds, std::size_t>> tasks;
  std::set<std::string> run_ids;
  for (std::size_t at = 0; at < summaries.size(); ++at) {
    const Summary& summary = summaries[at];
    if (!summary.kinship) {
      rounds.push_back({{at}});
    } else if (run_ids.insert(summary.run_id).second) {
      tasks.emplace(summary.kinship->group, summary.kinship->began, at);
    }
  }

  std::map<std::string, std::ptrdiff_t> first_of_group;
  for (const auto& [group, began, at] : tasks) {
    const Kinship& task = *summaries[at].kinship;
    const auto first = rounds.begin() + first_of_group.try_emplace(group, std::ssize(rounds)).first->second;
    const auto open =
        std::find_if(first, rounds.end(), [&](const Round& round) { return round.has_room_for(task); });
    Round& round = open != rounds.end() ? *open : rounds.emplace_back();
    round.members.push_back(at);
    round.watched.insert(task.watched.begin(), task.watched.end());
    if (task.rank) round.ranks.insert(*task.rank);
  }
  return rounds;
}

/// A task that starts after a GPU's watcher has ended watches that GPU anew. The longer watch gives the
/// conditions.
void join_watches(GpuSummary& gpu, GpuSummary again) {
  if (again.samples > gpu.samples) std::swap(gpu, again);
  gpu.samples += again.samples;
  if (gpu.driver_time && again.driver_time) *gpu.driver_time += *again.driver_time;
  add_energy_to(gpu.energy, again.energy);
}

std::vector<GpuSummary> each_once_in_order(std::vector<GpuSummary> gpus) {
  std::map<std::string, std::map<int, GpuSummary>, decltype(&node_before)> by_node{node_before};
  for (GpuSummary& gpu : gpus) {
    const auto [known, is_new] = by_node[gpu.node].try_emplace(gpu.info.index, gpu);
    if (!is_new) join_watches(known->second, std::move(gpu));
  }
  gpus.clear();
  for (auto& [node, own] : by_node)
    for (auto& [index, gpu] : own) gpus.push_back(std::move(gpu));
  return gpus;
}

Energy not_marked_by_all() { return {.remark = "not every task that watched a GPU marked it"}; }

/// `weight` is the share of `more` in the means.
void merge_conditions(PhaseConditions& all, const PhaseConditions& more, double weight) {
  const auto merge = [&](auto member, const auto& combine) {
    all.*member =
        all.*member && more.*member ? std::optional{combine(*(all.*member), *(more.*member))} : std::nullopt;
  };
  const auto mean = [&](auto one, auto other) { return one * (1 - weight) + other * weight; };
  const auto larger = [](auto one, auto other) { return std::max(one, other); };
  merge(&PhaseConditions::clock_mean, mean);
  merge(&PhaseConditions::clock_min, [](auto one, auto other) { return std::min(one, other); });
  merge(&PhaseConditions::busy_mean, mean);
  merge(&PhaseConditions::power_capped, mean);
  merge(&PhaseConditions::power_mean, mean);
  merge(&PhaseConditions::temperature_peak, larger);
  merge(&PhaseConditions::memory_peak, larger);
}

void merge_measurements(Phase& phase, const Phase& twin, std::size_t gpus_before, std::size_t gpus) {
  if (gpus == 0) return;
  if (gpus_before == 0) {
    phase.energy = twin.energy;
    phase.conditions = twin.conditions;
    return;
  }
  add_energy_to(phase.energy, twin.energy);
  merge_conditions(phase.conditions, twin.conditions,
                   static_cast<double>(gpus) / static_cast<double>(gpus_before + gpus));
}

/// The rules `sibling` and `straggler` compare all GPUs, so they are applied again after merging.
bool compares_tasks(const Finding& finding) {
  return finding.rule == RuleId::sibling || finding.rule == RuleId::straggler;
}

std::vector<Finding> of_one_task(std::vector<Finding> findings) {
  std::erase_if(findings, compares_tasks);
  return findings;
}

// Each task counts its times from its own start. So where a task has not marked a phase, all of its findings
// count for that phase.
void merge_phases(Summary& all, const Summary& task) {
  const Phase unmarked{.energy = not_marked_by_all(), .findings = task.findings};
  std::map<std::string, const Phase*> unmatched;
  for (const Phase& phase : task.phases) unmatched.emplace(phase.name, &phase);
  for (Phase& phase : all.phases) {
    const auto found = unmatched.extract(phase.name);
    const Phase& twin = found ? *found.mapped() : unmarked;
    if (twin.duration > phase.duration) {
      phase.duration = twin.duration;
      phase.stretches = twin.stretches;
    }
    merge_measurements(phase, twin, all.gpus.size(), task.gpus.size());
    blame_phase(phase, of_one_task(twin.findings));
  }
  for (const Phase& phase : task.phases) {
    if (!unmatched.contains(phase.name)) continue;
    Phase& added = all.phases.emplace_back(phase);
    added.findings = of_one_task(phase.findings);
    merge_measurements(added, unmarked, task.gpus.size(), all.gpus.size());
    blame_phase(added, all.findings);
  }
}

/// Adds one task's durations, phases and metrics to those of the tasks before it. Its GPUs have not been
/// added yet.
void merge_parts(Summary& all, const Summary& task) {
  if (task.duration > all.duration) all.judged_part = task.judged_part;
  if (task.window && (!all.window || all.window->error)) all.window = task.window;
  all.duration = std::max(all.duration, task.duration);
  all.command_duration = std::max(all.command_duration, task.command_duration);
  merge_phases(all, task);
  // Most programs print their metrics from one rank.
  std::map<std::string, std::size_t> place_of;
  for (std::size_t at = 0; at < all.metrics.size(); ++at) place_of.emplace(all.metrics[at].name, at);
  for (const Metric& metric : task.metrics) {
    const auto [known, is_new] = place_of.try_emplace(metric.name, all.metrics.size());
    if (is_new) {
      all.metrics.push_back(metric);
    } else if (!all.metrics[known->second].value && metric.value) {
      all.metrics[known->second] = metric;
    }
  }
}

class Merger {
 public:
  Merger(const Summary& first, const Round& round) : round_(round), count_(first.kinship->count) {
    run_.policy = first.kinship->policy;
    all_ = {.outcome = Outcome::judged,
            .run_id = first.run_id,
            .command = first.command,
            .provenance = first.provenance,
            .command_exit_code = first.command_exit_code,
            .complete = true,
            .record = first.record,
            .changed_rules = first.changed_rules};
  }

  void add(Summary task) {
    add_ending(task);
    all_.merged_records.push_back(task.record);
    all_.simulated = all_.simulated || task.simulated;
    all_.complete = all_.complete && task.complete;
    merge_parts(all_, task);
    lacks_a_part_ = lacks_a_part_ || (task.command_duration && !task.duration);
    if (task.gate) add_gate(all_, std::move(*task.gate), task.nodes.empty() ? "" : task.nodes.front());
    all_.known_gpus.merge(task.known_gpus);
    std::ranges::move(task.gpus, std::back_inserter(all_.gpus));
    for (Finding& finding : task.findings) add_finding(std::move(finding));
    for (const Delegation& gpu : task.delegated) add_delegation(gpu, task.command_exit_code == 0);
  }

  Summary finish() && {
    settle_nodes(all_);
    if (some_task_ran_) judge();
    set_joules_per_token(all_);
    all_.verdict_exit_code = exit_code_of(all_.verdict.value_or(Verdict::inconclusive), run_.policy.fail_on);
    if (all_.outcome == Outcome::judged) all_.exit_code = all_.verdict_exit_code;
    return std::move(all_);
  }

 private:
  void add_ending(const Summary& task) {
    some_task_ran_ = some_task_ran_ || task.verdict;
    if (task.provenance.dirty.has_value()) all_.provenance.dirty = task.provenance.dirty;
    if (!task.verdict) never_ran_.push_back({task.nodes.empty() ? "" : task.nodes.front(), {}, task.run_id});
    std::ranges::copy(task.restore_errors, std::back_inserter(all_.restore_errors));
    if (!all_.error) all_.error = task.error;
    if (task.outcome >= all_.outcome) return;
    all_.outcome = task.outcome;
    all_.exit_code = task.exit_code;
    all_.command_exit_code = task.command_exit_code;
    all_.command_signal = task.command_signal;
  }

  /// A finding that several tasks have about their node is kept once.
  void add_finding(Finding finding) {
    if (compares_tasks(finding)) return;
    if (finding.gpu || said_of_nodes_.emplace(finding.node, finding.rule, finding.cause).second)
      all_.findings.push_back(std::move(finding));
  }

  void add_delegation(const Delegation& gpu, bool waited_for_verdict) {
    if (!round_.watched.contains({gpu.node, gpu.gpu})) {
      Delegation& known = unseen_.try_emplace({gpu.node, gpu.gpu}, gpu).first->second;
      if (gpu.verdict > known.verdict) known = gpu;
    } else if (waited_for_verdict && !gpu.verdict) {
      left_early_.emplace(gpu.node, gpu.gpu);
    }
  }

  void judge() {
    run_.window = {0s, all_.command_duration.value_or(0s)};
    all_.gpus = each_once_in_order(std::move(all_.gpus));
    for (const Delegation& task : never_ran_) {
      Findings{all_.findings, run_, task.node}.add(doubt_about_sibling(
          "never-ran", fmt::format("a task (run {}) never started its command", task.run_id),
          "see why with gputare report and that task's record alone"));
    }
    for (const auto& [node, gpu] : left_early_) {
      Findings{all_.findings, run_, node, gpu}.add(doubt_about_sibling(
          "left-early", "the task that watched it did not stay until the others had ended", "run again"));
    }
    const bool lacks_records = report_missing();
    reach_verdict(all_, run_);
    std::vector<Finding> of_all_tasks;
    std::ranges::copy_if(all_.findings, std::back_inserter(of_all_tasks), compares_tasks);
    for (Phase& phase : all_.phases) blame_phase(phase, of_all_tasks);
    if (lacks_a_part_) all_.energy = {.remark = "a task's part to judge is unknown"};
    if (!lacks_records) return;
    all_.energy = {.remark = "not all of the step's records are here"};
    for (Phase& phase : all_.phases) phase.energy = all_.energy;
  }

  bool report_missing() {
    for (const auto& [key, gpu] : unseen_) {
      all_.delegated.push_back(gpu);
      Findings findings{all_.findings, run_, gpu.node, gpu.gpu};
      if (gpu.verdict == Verdict::contaminated) findings.add(*observation_of(gpu));
      findings.add(doubt_about_sibling("missing-gpu", "the record of the task that watched it is missing",
                                       give_all_records));
    }
    const auto given = std::ssize(round_.members);
    if (given >= count_.value_or(0)) return !unseen_.empty();
    Findings{all_.findings, run_}.add(doubt_about_sibling(
        "missing-records", fmt::format("only {} of the step's {} records are here", given, *count_),
        give_all_records));
    return true;
  }

  const Round& round_;
  std::optional<int> count_;
  RunContext run_;
  Summary all_;
  bool some_task_ran_ = false;
  bool lacks_a_part_ = false;
  std::vector<Delegation> never_ran_;
  /// GPUs that were left to a task whose record is not here.
  std::map<GpuOnNode, Delegation> unseen_;
  std::set<GpuOnNode> left_early_;
  std::set<std::tuple<std::string, RuleId, std::string>> said_of_nodes_;
};

}  // namespace

void add_siblings_findings(Summary& summary, const RunContext& run) {
  for (const Delegation& gpu : summary.delegated)
    if (auto observation = observation_of(gpu))
      Findings{summary.findings, run, gpu.node, gpu.gpu}.add(*observation);
}

std::vector<Summary> merge_siblings(std::vector<Summary> summaries) {
  std::map<std::size_t, Round> by_first_place;
  for (Round& round : find_rounds(summaries)) {
    std::ranges::sort(round.members);
    const std::size_t first = round.members.front();
    by_first_place.emplace(first, std::move(round));
  }

  std::vector<Summary> merged;
  for (const auto& [first, round] : by_first_place) {
    if (round.members.size() == 1) {
      merged.push_back(std::move(summaries[first]));
      continue;
    }
    Merger merger{summaries[first], round};
    for (const std::size_t member : round.members) merger.add(std::move(summaries[member]));
    merged.push_back(std::move(merger).finish());
  }
  return merged;
}

}  // namespace gputare
