#include "session/queue/siblings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "output/files/outputs.hpp"

namespace gputare {
namespace {

std::string slurm_variable(const char* name) { return environment_variable(name).value_or(""); }

std::size_t tasks_on_this_node() { return split(slurm_variable("SLURM_GTIDS"), ',').size(); }

}  // namespace

void note_siblings(RunStarted& header, const Options& options) {
  // A batch script has SLURM_NTASKS too, but no step id. Inside another run, the enclosing run holds the
  // GPUs.
  const auto step = parse_integer<int>(slurm_variable("SLURM_STEP_ID"));
  const auto tasks = parse_integer<int>(slurm_variable("SLURM_STEP_NUM_TASKS"));
  if (!step || tasks.value_or(1) < 2 || environment_variable("GPUTARE_RUN_ID")) return;
  header.sibling_group =
      fmt::format("{}/{}.{}", slurm_variable("SLURM_CLUSTER_NAME"), slurm_variable("SLURM_JOB_ID"), *step);
  header.sibling_count = tasks;
  header.sibling_rank = parse_integer<int>(slurm_variable("SLURM_PROCID"));
  auto& paths = header.sibling_outputs.emplace();
  for (const auto& [flag, member] : output::result_files)
    if (const auto& file = options.files.*member) paths.push_back(output::resolved(*file));
}

std::vector<Error> job_warnings() {
  std::vector<Error> warnings;
  const int nodes = parse_integer<int>(slurm_variable("SLURM_JOB_NUM_NODES")).value_or(1);
  if (nodes > 1 && !environment_variable("SLURM_STEP_ID") && !environment_variable("GPUTARE_RUN_ID"))
    warnings.push_back({fmt::format("only this one of the job's {} nodes was watched", nodes),
                        "to judge them all, add --slurm"});
  return warnings;
}

bool Siblings::is_sibling(const SeenTicket& other) const {
  return other.ticket.sibling_group && other.ticket.sibling_group == lease_.ticket().sibling_group;
}

std::map<std::string, std::string> Siblings::find_watchers(const std::vector<std::string>& gpus) const {
  std::map<std::string, std::string> watchers;
  for (const auto& gpu : gpus) {
    const auto* const holder = lease_.queue().holder(gpu);
    if (holder != nullptr && is_sibling(*holder) &&
        (holder->ticket.stage == Stage::running || holder->ticket.stage == Stage::finishing))
      watchers[gpu] = holder->ticket.run_id;
  }
  return watchers;
}

// This run writes its ticket and then reads the others, and so does a sibling that closes. So at least one
// sees the other.
void Siblings::join(const std::vector<std::string>& gpus) {
  while (true) {
    for (const auto& other : lease_.queue().others())
      if (is_sibling(other)) seen_.insert(other.ticket.run_id);
    auto watchers = find_watchers(gpus);
    if (watchers == watchers_) return;
    watchers_ = std::move(watchers);
    followed_.clear();
    auto& relies_on = lease_.ticket().relies_on;
    relies_on.clear();
    for (const auto& [gpu, run_id] : watchers_)
      if (followed_.try_emplace(run_id, lease_.follow(run_id)).second) relies_on.push_back(run_id);
    lease_.refresh();
  }
}

std::vector<std::string> Siblings::delegated() const {
  std::vector<std::string> gpus;
  gpus.reserve(watchers_.size());
  for (const auto& [gpu, run_id] : watchers_) gpus.push_back(gpu);
  return gpus;
}

void Siblings::announce(Stage stage) {
  if (!lease_.ticket().holds()) return;  // --no-wait has gone on without the lease.
  lease_.ticket().stage = stage;
  lease_.ticket().sibling_group ? lease_.refresh() : lease_.publish();
}

bool Siblings::open_to_others() {
  announce(Stage::running);
  if (!lease_.ticket().sibling_group || lease_.ticket().gpus.empty()) return false;
  for (const auto& other : lease_.queue().others())
    if (is_sibling(other)) seen_.insert(other.ticket.run_id);
  return seen_.size() + 1 < tasks_on_this_node();
}

bool Siblings::has_dependants(Stage our_stage) {
  announce(our_stage);
  const Ticket& ours = lease_.ticket();
  return std::ranges::any_of(lease_.queue().others(), [&](const SeenTicket& other) {
    const Ticket& theirs = other.ticket;
    const bool about_to_join =
        !theirs.holds() && std::ranges::find_first_of(theirs.gpus, ours.gpus) != theirs.gpus.end();
    return is_sibling(other) && theirs.stage < Stage::finishing &&
           (about_to_join || std::ranges::count(theirs.relies_on, ours.run_id) > 0);
  });
}

bool Siblings::is_needed() {
  succeeded_ = true;
  if (!has_dependants(Stage::finishing) && !has_dependants(Stage::closing)) return false;
  announce(Stage::finishing);
  return true;
}

void Siblings::close() {
  // A sibling that has come since the last `is_needed` has seen this run closing, and does not rely on it.
  watched_to_the_end_ = lease_.ticket().stage == Stage::closing || !has_dependants(Stage::closing);
}

bool Siblings::awaits_verdicts() const {
  return succeeded_ &&
         std::ranges::any_of(followed_, [](const auto& followed) { return followed.second.alive(); });
}

std::vector<SiblingJudged> Siblings::verdicts() const {
  std::vector<SiblingJudged> verdicts;
  for (const auto& [run_id, followed] : followed_) {
    SiblingJudged judged{.run_id = run_id, .verdict = followed.read().value_or(Ticket{}).verdict};
    for (const auto& [gpu, watcher] : watchers_)
      if (watcher == run_id) judged.gpus.push_back(gpu);
    verdicts.push_back(std::move(judged));
  }
  return verdicts;
}

void Siblings::give_verdict(std::optional<Verdict> verdict) {
  if (!lease_.ticket().sibling_group || (verdict == Verdict::clean && !watched_to_the_end_)) return;
  lease_.ticket().verdict = verdict;
  lease_.publish();
}

}  // namespace gputare
