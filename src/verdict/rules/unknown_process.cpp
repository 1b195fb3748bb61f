#include <fmt/format.h>

#include <map>

#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

/// How long one of our processes may stay listed after its exit, while the next one is already there.
constexpr Seconds handover_time = 3s;

class UnknownProcess final : public Check {
 public:
  explicit UnknownProcess(const GpuCase& gpu) : gpu_(gpu) {}

  void on_occupants(Moment at, Place /*place*/, std::span<const Occupant> occupants) override {
    std::map<int, Suspect> still_there;
    for (const Occupant& occupant : occupants) {
      const int pid = occupant.process.driver_pid;
      if (occupant.owner == Owner::unknown && !occupant.presumed_ours) {
        still_there.emplace(pid, Suspect{occupant, at});
        suspects_.erase(pid);
        continue;
      }
      if (occupant.presumed_ours) presumed_[*occupant.presumed_ours].add(occupant.process, {at, at});
      const auto suspect = suspects_.find(pid);
      if (suspect != suspects_.end() && suspect->second.span().length() <= handover_time)
        suspects_.erase(suspect);
    }
    settle_suspects();
    suspects_ = std::move(still_there);
  }

  void conclude(Findings& findings) override {
    settle_suspects();
    if (unknown_.when) {
      findings.add({Rule::unknown_process, "process", unknown_.when,
                    unknown_.text() + " used the GPU, and gputare cannot tell whose it is", advice()});
    }
    for (const auto& [why, group] : presumed_) findings.add(explain(why, group));
    if (glimpsed_.when) {
      findings.add(
          {Rule::presumed_ours, "seen-once", glimpsed_.when,
           glimpsed_.text() + " was seen once and could not be traced; it is taken for the command's"});
    }
  }

 private:
  struct Suspect {
    Occupant occupant;
    Moment last_seen;

    [[nodiscard]] Span span() const { return {occupant.first_seen, last_seen}; }
  };

  /// Processes of one kind, of which the first is named.
  struct Group {
    /// Set with `when`. It takes a kilobyte, and on most of a large job's GPUs the groups stay empty.
    std::unique_ptr<GpuProcess> first;
    bool several = false;
    std::optional<Span> when;

    void add(const GpuProcess& process, Span span) {
      if (!first) first = std::make_unique<GpuProcess>(process);
      // A container's name may come later.
      if (first->facts && process.facts && first->facts->id == process.facts->id)
        first->facts = process.facts;
      several = several || process.driver_pid != first->driver_pid;
      extend(when, span);
    }
    [[nodiscard]] std::string text() const { return describe(*first) + (several ? ", among others," : ""); }
  };

  static Evidence explain(Presumption why, const Group& group) {
    const std::string taken = group.text() + " is taken for the command's";
    switch (why) {
      case Presumption::open_device: break;
      case Presumption::container:
        return {Rule::presumed_ours, "container", group.when, taken + ", which ran a container client",
                "pass GPUTARE_RUN_ID into the container, or add --own container:NAME, to be sure"};
      case Presumption::same_task:
        return {Rule::presumed_ours, "same-task", group.when,
                taken + ", since it started meanwhile in the same Slurm step"};
    }
    return {Rule::presumed_ours, "device-holder", group.when, taken + ", which had the device open",
            "share the host's PID namespace (docker run --pid=host) to be sure"};
  }

  void settle_suspects() {
    for (const auto& [pid, suspect] : suspects_) {
      // The look at CMD's end can follow the last regular one at once, so "once" is a span of time.
      // The driver may list one that was dead at first sight for as long as it takes to tear it down.
      const bool brief =
          suspect.occupant.process.short_lived || suspect.span().length() < gpu_.node.list_interval / 2;
      const bool seen_once = brief && !suspect.occupant.predates_command;
      (seen_once ? glimpsed_ : unknown_).add(suspect.occupant.process, suspect.span());
    }
    suspects_.clear();
  }

  [[nodiscard]] std::string advice() const {
    const auto own =
        fmt::format("if it is part of the benchmark, add --own pid:{}", unknown_.first->driver_pid);
    switch (unknown_.first->lookup) {
      case Lookup::other_namespace: return "share the host's PID namespace (docker run --pid=host)";
      case Lookup::hidden: return "run as a user whom /proc shows every process; " + own;
      default: return "run again";
    }
  }

  const GpuCase& gpu_;
  /// Unknown, and in the latest list.
  std::map<int, Suspect> suspects_;
  Group unknown_;
  std::map<Presumption, Group> presumed_;
  Group glimpsed_;
};

}  // namespace

std::unique_ptr<Check> unknown_process(const GpuCase& gpu) { return std::make_unique<UnknownProcess>(gpu); }

}  // namespace gputare::rules
