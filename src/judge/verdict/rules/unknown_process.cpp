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

class UnknownProcess final : public Rule {
 public:
  explicit UnknownProcess(const GpuContext& gpu) : gpu_(gpu) {}

  void on_processes(Moment at, Period /*period*/, std::span<const RosterEntry> processes) override {
    const auto is_settled = [](const RosterEntry& entry) {
      return entry.owner != Owner::unknown && !entry.presumed_ours;
    };
    if (suspects_.empty() && new_processes_.empty() && std::ranges::all_of(processes, is_settled))
      return crowded_.reset();

    const auto youngest_to_leave = note_departures(processes);
    std::map<int, Suspect> still_there;
    for (const RosterEntry& entry : processes) {
      const int pid = entry.process.driver_pid;
      if (entry.owner == Owner::unknown && !entry.presumed_ours) {
        const auto known = suspects_.extract(pid);
        Suspect suspect = known ? known.mapped() : Suspect{entry, at, at, company_of(entry, processes)};
        suspect.entry = entry;
        suspect.last_seen = at;
        if (entry.can_work()) suspect.last_able = at;
        if (has_younger_twin(entry, processes)) suspect.company = Company::twin;
        // The driver drops dead processes from its list in the order in which they came.
        suspect.outlasted_a_younger = suspect.outlasted_a_younger || youngest_to_leave > entry.first_seen;
        still_there.emplace(pid, std::move(suspect));
        continue;
      }
      if (entry.presumed_ours) presumed_[*entry.presumed_ours].add(entry.process, {at, at});
      const auto suspect = suspects_.find(pid);
      if (suspect != suspects_.end() && suspect->second.span().length() <= handover_time)
        suspects_.erase(suspect);
    }
    settle_suspects();
    suspects_ = std::move(still_there);
    watch_new_processes(at, processes);
  }

  void conclude(Findings& findings) override {
    settle_suspects();
    const bool lists_the_dead = gpu_.roster.lists_the_dead();
    (lists_the_dead ? ended_ : unknown_).add(came_with_others_);
    (lists_the_dead || turns_ >= fewest_turns ? ended_ : unknown_).add(came_with_twins_);
    if (!unknown_.when) unknown_.add(crowd_);
    if (unknown_.when) {
      findings.add({RuleId::unknown_process, "process", unknown_.when,
                    unknown_.text() + " used the GPU, and gputare cannot tell whose it is", advice()});
    }
    for (const auto& [why, group] : presumed_) findings.add(explain(why, group));
    if (glimpsed_.when) {
      findings.add(
          {RuleId::presumed_ours, "seen-once", glimpsed_.when,
           glimpsed_.text() + " was seen once and could not be traced; it is taken for the command's"});
    }
    if (ended_.when) {
      findings.add(
          {RuleId::presumed_ours, "ended", ended_.when,
           ended_.text() + " is taken for a child of the command's that had ended and was still listed"});
    }
  }

 private:
  struct Suspect {
    RosterEntry entry;
    Moment last_seen;
    /// The last list in which the process could work, or else the first in which it was a suspect.
    Moment last_able;
    Company company;
    bool outlasted_a_younger = false;

    [[nodiscard]] Span span() const { return {entry.first_seen, last_seen}; }
  };

  /// Processes of one kind, of which the first is named.
  struct Group {
    /// This is set together with `when`.
    std::optional<GpuProcess> first;
    bool several = false;
    std::optional<Span> when;

    void add(const GpuProcess& process, Span span) {
      if (!first) first = process;
      // A container's name may come later.
      if (first->facts && process.facts && first->facts->id == process.facts->id)
        first->facts = process.facts;
      several = several || process.driver_pid != first->driver_pid;
      extend(when, span);
    }
    void add(const Group& other) {
      if (!other.when) return;
      add(*other.first, *other.when);
      several = several || other.several;
    }
    [[nodiscard]] std::string text() const { return describe(*first) + (several ? ", among others," : ""); }
  };

  [[nodiscard]] Observation explain(Presumption why, const Group& group) const {
    const std::string taken = group.text() + " is taken for the command's";
    switch (why) {
      case Presumption::open_device: break;
      case Presumption::container:
        return {RuleId::presumed_ours, "container", group.when, taken + ", which ran a container client",
                "pass GPUTARE_RUN_ID into the container, or add --own container:NAME, to be sure"};
      case Presumption::same_task:
        return {RuleId::presumed_ours, "same-task", group.when,
                taken + ", since it started meanwhile in the same Slurm step"};
    }
    return {RuleId::presumed_ours, "device-holder", group.when, taken + ", which had the device open",
            way_to_see_all_processes(gpu_.info.sandboxed) + " to be sure"};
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
    if (crowded_->length() >= once()) crowd_.add(oldest->process, *crowded_);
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

  Group& group_of(const Suspect& suspect) {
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

  void settle_suspects() {
    for (const auto& [pid, suspect] : suspects_) group_of(suspect).add(suspect.entry.process, suspect.span());
    suspects_.clear();
  }

  [[nodiscard]] std::string advice() const {
    const auto own =
        fmt::format("if it is part of the benchmark, add --own pid:{}", unknown_.first->driver_pid);
    switch (unknown_.first->lookup) {
      case Lookup::other_namespace: return way_to_see_all_processes(gpu_.info.sandboxed);
      case Lookup::hidden:
        return "run as a user whom /proc shows every process" +
               (is_init_process(*unknown_.first) ? "" : "; " + own);
      default: return "run again";
    }
  }

  const GpuContext& gpu_;
  /// The processes in the latest list whose owner is unknown, by PID.
  std::map<int, Suspect> suspects_;
  /// When each unresolved new process came, by PID.
  std::map<int, Moment> new_processes_;
  Group unknown_;
  std::map<Presumption, Group> presumed_;
  Group glimpsed_;
  Group ended_;
  /// Each of these may be a child that shared its first list with a dead child, or may be that dead child.
  /// The rest of the run decides.
  Group came_with_others_;
  Group came_with_twins_;
  int turns_ = 0;
  Moment last_turn_{0};
  std::optional<Span> crowded_;
  Group crowd_;
};

}  // namespace

std::unique_ptr<Rule> unknown_process(const GpuContext& gpu) { return std::make_unique<UnknownProcess>(gpu); }

}  // namespace gputare::rules
