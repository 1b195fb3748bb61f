#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "judge/verdict/rule.hpp"

namespace gputare::rules {
namespace {

/// How long one of our processes may stay listed after its exit, while the next one is already there.
constexpr Seconds handover_time = 3s;

/// This many lists with a new process show that the benchmark starts children in turn.
constexpr int fewest_turns = 3;

/// What else came in the same list as a new process. A twin is listed with the same size, and may come later.
enum class Company { none, others, twin };

class UnknownProcess final : public GpuRule<UnknownProcess> {
 public:
  explicit UnknownProcess(const GpuContext& gpu) : gpu_(gpu) {}

  void on_processes(Span step, Period /*period*/, std::span<const RosterEntry> processes) override {
    const auto is_settled = [](const RosterEntry& entry) {
      return entry.owner != Owner::unknown && !entry.presumed_ours;
    };
    if (suspects_.empty() && new_processes_.empty() && std::ranges::all_of(processes, is_settled))
      return crowded_.reset();

    const Moment at = step.last;
    step.first = min_time(step.first, at);
    const auto youngest_to_leave = note_departures(processes);
    std::map<int, Suspect> still_there;
    for (const RosterEntry& entry : processes) {
      const int pid = entry.process.driver_pid;
      if (entry.owner == Owner::unknown && !entry.presumed_ours) {
        const auto known = suspects_.extract(pid);
        Suspect suspect = known ? known.mapped()
                                : Suspect{entry, at, at, company_of(entry, processes),
                                          min_time(step.first, entry.first_seen)};
        suspect.entry = entry;
        suspect.last_seen = at;
        if (entry.can_work()) suspect.last_able = at;
        if (has_younger_twin(entry, processes)) suspect.company = Company::twin;
        // The driver drops dead processes from its list in the order in which they came.
        suspect.outlasted_a_younger = suspect.outlasted_a_younger || youngest_to_leave > entry.first_seen;
        still_there.emplace(pid, std::move(suspect));
        continue;
      }
      if (entry.presumed_ours) presumed_[*entry.presumed_ours].add({entry.process, step});
      // A game passes for a desktop's process once it rests or has ended, which does not undo its work.
      const auto suspect = entry.owner == Owner::desktop ? suspects_.end() : suspects_.find(pid);
      if (suspect != suspects_.end() && suspect->second.span().length() <= handover_time)
        suspects_.erase(suspect);
    }
    settle_suspects(at - 100ns);
    suspects_ = std::move(still_there);
    watch_new_processes(at, processes);
  }

  void conclude(Findings& findings) override {
    settle_suspects(gpu_.run.window.whole().last);
    const bool lists_the_dead = gpu_.roster.lists_the_dead();
    (lists_the_dead ? ended_ : unknown_).add(came_with_others_);
    (lists_the_dead || turns_ >= fewest_turns ? ended_ : unknown_).add(came_with_twins_);
    if (unknown_.all().empty()) unknown_.add(crowd_);
    for (const Visit& visit : unknown_.all()) {
      findings.add({RuleId::unknown_process, "process", visit.span,
                    text_of(visit) + " used the GPU, and gputare cannot tell whose it is",
                    advice(visit.process)});
    }
    for (const auto& [why, visits] : presumed_) findings.add(explain(why, visits.together()));
    const auto presume = [&](const Visits& visits, std::string cause, const char* how) {
      if (visits.all().empty()) return;
      const Visit all = visits.together();
      findings.add({RuleId::presumed_ours, std::move(cause), all.span, text_of(all) + how});
    };
    presume(glimpsed_, "seen-once", " was seen once and could not be traced; it is taken for the command's");
    presume(ended_, "ended", " is taken for a child of the command's that had ended and was still listed");
  }

 private:
  struct Suspect {
    RosterEntry entry;
    Moment last_seen;
    /// The last list in which the process could work, or else the first in which it was a suspect.
    Moment last_able;
    Company company;
    /// The time of the last list in which the process was no suspect.
    Moment came_after;
    bool outlasted_a_younger = false;

    [[nodiscard]] Span span() const { return {entry.first_seen, last_seen}; }
  };

  static std::string text_of(const Visit& visit) {
    return describe(visit.process) + (visit.has_company ? ", among others," : "");
  }

  [[nodiscard]] Observation explain(Presumption why, const Visit& all) const {
    const std::string taken = text_of(all) + " is taken for the command's";
    switch (why) {
      case Presumption::open_device: break;
      case Presumption::container:
        return {RuleId::presumed_ours, "container", all.span, taken + ", which ran a container client",
                "pass GPUTARE_RUN_ID into the container, or add --own container:NAME, to be sure"};
      case Presumption::same_task:
        return {RuleId::presumed_ours, "same-task", all.span,
                taken + ", since it started meanwhile in the same Slurm step"};
    }
    return {RuleId::presumed_ours, "device-holder", all.span, taken + ", which had the device open",
            way_to_see_all_processes(gpu_.info) + " to be sure"};
  }

  /// The snapshot at CMD's end can follow the last regular list at once, so "seen once" means seen for less
  /// than this.
  [[nodiscard]] Seconds once() const { return gpu_.node.list_interval / 2; }

  /// Of the new processes that have left since the last list, returns when the youngest had come.
  std::optional<Moment> note_departures(std::span<const RosterEntry> processes) {
    auto left = std::exchange(new_processes_, {});
    for (const RosterEntry& entry : processes) {
      left.erase(entry.process.driver_pid);
      if (entry.is_new_and_unresolved()) new_processes_.emplace(entry.process.driver_pid, entry.first_seen);
    }
    std::optional<Moment> youngest;
    for (const auto& [pid, came] : left) youngest = std::max(youngest.value_or(came), came);
    return youngest;
  }

  void watch_new_processes(Moment at, std::span<const RosterEntry> processes) {
    const auto oldest = std::ranges::find_if(processes, [](const RosterEntry& entry) {
      return entry.is_new_and_unresolved() && entry.can_work();
    });
    const bool has_new_processes = oldest != processes.end();
    if (has_new_processes && processes.back().first_seen > last_turn_) {
      last_turn_ = processes.back().first_seen;
      turns_ = std::min(turns_ + 1, fewest_turns);
    }
    // A foreign process may have been presumed ours, and then each of our short-lived children is a suspect
    // only once.
    if (!has_new_processes || !gpu_.roster.is_crowded()) return crowded_.reset();
    extend(crowded_, at);
    if (crowded_->length() >= once())
      crowd_.add(
          {oldest->process, {crowded_->first - gpu_.node.list_interval, at + gpu_.node.list_interval}});
  }

  // Whether only the other processes in the list can show that this one is dead. Queues show that outright,
  // and once the driver is known to list dead processes, those are accounted for separately.
  [[nodiscard]] bool is_told_by_company(const RosterEntry& entry) const {
    return entry.is_new_and_unresolved() && !entry.process.has_queue.has_value() &&
           !gpu_.roster.lists_the_dead();
  }

  [[nodiscard]] Company company_of(const RosterEntry& entry, std::span<const RosterEntry> processes) const {
    Company company = Company::none;
    const GpuProcess& process = entry.process;
    if (!is_told_by_company(entry)) return company;
    for (const RosterEntry& other : processes) {
      if (&other == &entry || !other.is_new_and_unresolved() || other.first_seen != entry.first_seen)
        continue;
      if (process.memory == other.process.memory) return Company::twin;
      // No child comes and goes within the command's first moment.
      if (entry.first_seen - gpu_.run.lifetime.whole().first >= once()) company = Company::others;
    }
    return company;
  }

  // A child that was dead at first sight may be alone in its first list, and meet its successor in the next.
  [[nodiscard]] bool has_younger_twin(const RosterEntry& entry,
                                      std::span<const RosterEntry> processes) const {
    const GpuProcess& process = entry.process;
    if (!process.memory || !is_told_by_company(entry)) return false;
    return std::ranges::any_of(processes, [&](const RosterEntry& other) {
      return other.presumed_ours && other.first_seen > entry.first_seen &&
             other.process.memory == process.memory;
    });
  }

  Visits& group_of(const Suspect& suspect) {
    const RosterEntry& entry = suspect.entry;
    if (entry.predates_command) return unknown_;
    // The driver may list a process that was dead at first sight for as long as its teardown takes.
    if (entry.process.short_lived || suspect.span().length() < once()) return glimpsed_;
    const bool worked = entry.could_work && suspect.last_able - entry.first_seen >= once();
    if (!worked) return suspect.last_seen - suspect.last_able <= handover_time ? ended_ : unknown_;
    if (suspect.company == Company::none || suspect.outlasted_a_younger ||
        suspect.span().length() > handover_time)
      return unknown_;
    return suspect.company == Company::twin ? came_with_twins_ : came_with_others_;
  }

  /// The suspects have left by this time.
  void settle_suspects(Moment gone) {
    for (const auto& [pid, suspect] : suspects_)
      group_of(suspect).add({suspect.entry.process, {suspect.came_after, max_time(suspect.last_seen, gone)}});
    suspects_.clear();
  }

  [[nodiscard]] std::string advice(const GpuProcess& process) const {
    if (process.anonymous) return "run again, and see gputare who on the host meanwhile";
    const auto own = fmt::format("if it is part of the benchmark, add --own pid:{}", process.driver_pid);
    switch (process.lookup) {
      case Lookup::other_namespace: return way_to_see_all_processes(gpu_.info);
      case Lookup::hidden:
        return "run as a user whom /proc shows every process" + (is_init_process(process) ? "" : "; " + own);
      default: return "run again";
    }
  }

  const GpuContext& gpu_;
  /// The processes in the latest list whose owner is unknown, by PID.
  std::map<int, Suspect> suspects_;
  /// When each unresolved new process came, by PID.
  std::map<int, Moment> new_processes_;
  Visits unknown_;
  std::map<Presumption, Visits> presumed_;
  Visits glimpsed_;
  Visits ended_;
  /// Each of these may be a child that shared its first list with a dead child, or may be that dead child.
  /// The rest of the run decides.
  Visits came_with_others_;
  Visits came_with_twins_;
  int turns_ = 0;
  Moment last_turn_{0};
  std::optional<Span> crowded_;
  Visits crowd_;
};

}  // namespace

std::unique_ptr<Rule> unknown_process(const GpuContext& gpu) { return std::make_unique<UnknownProcess>(gpu); }

}  // namespace gputare::rules
