#include "judge/verdict/usage.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gputare {
namespace {

/// Any GPU context takes more memory than this.
constexpr Bytes least_rise = mebibytes(64);
constexpr Ratio least_busy = percent(5);

/// A neighbour's process may have the same name, whereas a PID or a container is unique.
Policy with_exact_patterns(const Policy& policy) {
  Policy exact{.own = policy.own};
  std::erase_if(exact.own, [](const ProcessPattern& pattern) { return pattern.name_glob.has_value(); });
  return exact;
}

class GpuUnused final : public Rule {
 public:
  void on_uses(std::span<const Use> uses) override {
    none_used_ = !uses.empty() && std::ranges::count(uses, Use::unused) == std::ssize(uses);
  }

  void conclude(Findings& findings) override {
    if (!none_used_) return;
    findings.add({RuleId::gpu_unused, "unused", std::nullopt, "the command was not seen to use a GPU",
                  "if it drives a server that was already up, name that with --own"});
  }

 private:
  bool none_used_ = false;
};

}  // namespace

std::unique_ptr<Rule> rules::gpu_unused(const NodeContext& /*node*/) { return std::make_unique<GpuUnused>(); }

void Usage::add(const Tick& tick) {
  if (ours_listed_) return;  // That settles the use.
  const Sample& sample = tick.sample;
  const bool busy = sample.busy && *sample.busy > least_busy;
  if (tick.period == Period::before) {
    if (sample.memory_used) opening_memory_ = *sample.memory_used;
    opened_busy_ = busy;
    return;
  }
  const bool raised =
      sample.memory_used && opening_memory_ && *sample.memory_used - *opening_memory_ > least_rise;
  stirred_ = stirred_ || raised || (busy && !opened_busy_);
  if (!raised) raised_.reset();
  if (raised && sample.process_count) {
    extend(raised_, tick.at);
    raised_for_long_ = raised_for_long_ || raised_->length() > gpu_.node.list_interval / 2;
  }
}

void Usage::add(std::span<const RosterEntry> processes) {
  for (const RosterEntry& entry : processes) {
    // A neighbour is a process that came while none of ours had the device open, such as after the benchmark
    // proper.
    const bool is_a_neighbour = entry.is_new_and_unresolved() && !entry.met_a_holder;
    if (entry.owner == Owner::ours || entry.presumed_ours) {
      ours_listed_ = true;
    } else if (entry.owner == Owner::unknown && !entry.predates_command && !is_a_neighbour) {
      untraced_listed_ = true;
    } else {
      others_listed_ = true;
    }
  }
}

Use Usage::use() const {
  if (ours_listed_) return Use::used;
  const Coverage& lists = gpu_.coverage(Needed::processes);
  if (untraced_listed_ || !lists.had_value() || !lists.gaps().empty()) return Use::unsure;
  // Our own processes are always listed, so memory that outlasts two lists without them is another's.
  return stirred_ && !others_listed_ && !raised_for_long_ ? Use::glimpsed : Use::unused;
}

void UnwatchedGpus::add(Moment at, const GpuInfo& gpu, const ProcessesListed& listed) {
  Unwatched& unwatched = gpus_.try_emplace(gpu.uuid, Unwatched{.info = gpu}).first->second;
  if (node_.run.lifetime.start) return update(unwatched, at, listed);
  unwatched.opening_list = listed;
}

void UnwatchedGpus::on_command_started() {
  for (auto& [uuid, gpu] : gpus_)
    if (gpu.opening_list) update(gpu, node_.run.lifetime.whole().first - 1us, *gpu.opening_list);
}

void UnwatchedGpus::update(Unwatched& gpu, Moment at, const ProcessesListed& listed) {
  account(gpu, at);
  gpu.listed_at = at;
  gpu.roster.update({.at = at,
                     .processes = listed.processes,
                     .display_active = gpu.info.display_active,
                     .opening = node_.run.lifetime.period(at) == Period::before,
                     .device_holders = listed.own_device_holders.value_or(0),
                     .clients = listed.own_clients},
                    node_.run.policy, node_.identity);
  std::map<int, bool> present;
  for (const auto& [uuid, each] : gpus_) {
    for (const RosterEntry& entry : each.roster.processes())
      present[entry.process.driver_pid] = is_also_watched_[entry.process.driver_pid];
  }
  is_also_watched_ = std::move(present);
}

void UnwatchedGpus::note_watched(std::span<const RosterEntry> processes) {
  for (const RosterEntry& entry : processes) {
    const auto stray = is_also_watched_.find(entry.process.driver_pid);
    if (stray != is_also_watched_.end() && (entry.owner == Owner::ours || entry.presumed_ours))
      stray->second = true;
  }
}

UnwatchedGpus::Tie UnwatchedGpus::tie_of(const RosterEntry& entry) const {
  const GpuProcess& process = entry.process;
  const RunIdentity& run = node_.identity;
  if (owner_of(process, {.own = node_.run.policy.ignore}, nullptr, false) == Owner::ours) return Tie::none;
  if (entry.owner != Owner::ours && !entry.presumed_ours)
    return process.short_lived ? Tie::possible : Tie::none;
  // A window may well open on another GPU than the one that computes.
  if (process.graphics && !process.compute) return Tie::possible;
  const auto watched = is_also_watched_.find(process.driver_pid);
  if ((watched != is_also_watched_.end() && watched->second) ||
      entry.presumed_ours == Presumption::container ||
      owner_of(process, with_exact_patterns(node_.run.policy), nullptr, false) == Owner::ours)
    return Tie::sure;
  if (!process.facts) return Tie::possible;
  // Another task or step of the job has a GPU of its own, and may have a run of its own too.
  const RunIdentity without_job{.run_id = run.run_id,
                                .supervisor = run.supervisor,
                                .command = run.command,
                                .on_supervisor_node = run.on_supervisor_node};
  if (owner_of(process, {}, &without_job, false) == Owner::ours)
    return run.began_before(process.facts->id.start_ticks) ? Tie::sure : Tie::possible;
  const bool is_in_our_step = process.facts->slurm && run.supervisor_step &&
                              process.facts->slurm->shares_step_with(*run.supervisor_step);
  return process.facts->run_id || (is_in_our_step && node_.run.has_siblings) ? Tie::none : Tie::possible;
}

void UnwatchedGpus::account(Unwatched& gpu, Moment until) {
  const Span span{gpu.listed_at, std::max(until, gpu.listed_at)};
  const Window& window = node_.run.window;
  if (window.overlap(span) <= 0s && window.period(span.first) != Period::during) return;
  for (const RosterEntry& entry : gpu.roster.processes()) {
    const Tie tie = tie_of(entry);
    if (tie == Tie::none) continue;
    auto& sighting = tie == Tie::sure ? gpu.sure : gpu.possible;
    if (!sighting) sighting = {entry.process, {span.first - unwatched_interval, span.last}};
    sighting->when.last = span.last;
  }
}

void UnwatchedGpus::conclude(Findings& findings, bool used_no_watched_gpu) {
  for (auto& [uuid, gpu] : gpus_) {
    account(gpu, node_.run.lifetime.whole().last);
    const auto& sighting = gpu.sure || !used_no_watched_gpu ? gpu.sure : gpu.possible;
    if (!sighting) continue;
    findings.about(uuid).add({RuleId::unwatched_gpu, gpu.sure ? "ours" : "may-be-ours", sighting->when,
                              fmt::format("{} {} part of the command, and ran on a GPU that was not watched",
                                          describe(sighting->process), gpu.sure ? "is" : "may be"),
                              advice(sighting->process)});
  }
}

std::string UnwatchedGpus::advice(const GpuProcess& process) const {
  const RunContext& run = node_.run;
  // CUDA and HIP read their variables once, so a Python process that has used a GPU keeps those that it had.
  if (process.facts && process.facts->id == run.command && run.command < run.header.supervisor)
    return "name this GPU in --gpus, or have the process start the run before its first use of a GPU";
  if (run.command < run.header.supervisor)
    return "load the variables that --env-file gives, or name this GPU in --gpus";
  if (!run.header.command.empty() && run.header.command.front().ends_with("srun"))
    return "srun chooses the tasks' GPUs itself: drop --gpus, and add --slurm";
  return "name this GPU in --gpus, or let the command keep the *_VISIBLE_DEVICES that it is given";
}

}  // namespace gputare
