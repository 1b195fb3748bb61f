#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "judge/verdict/rule.hpp"

namespace gputare::rules {
namespace {

/// Beyond this many names, the remaining processes count as one kind.
constexpr std::size_t most_names = 8;

class ForeignProcess final : public GpuRule<ForeignProcess> {
 public:
  explicit ForeignProcess(const GpuContext& gpu) : gpu_(gpu) {}

  void on_processes(Span step, Period period, std::span<const RosterEntry> processes) override {
    const Moment at = step.last;
    for (const RosterEntry& entry : processes) {
      if (!entry.process.facts) continue;
      if (entry.owner == Owner::ours || entry.owner == Owner::ignored || entry.presumed_ours)
        acquit(*entry.process.facts);
      const bool first_seen_afterwards = period == Period::after && entry.first_seen == at;
      if (first_seen_afterwards && born_after_the_end(*entry.process.facts)) continue;
      if (entry.owner == Owner::ours && !entry.predates_command &&
          is_ours_by_name_alone(entry.process, gpu_.run.policy, gpu_.node.identity))
        note(namesakes_, entry, step);
      if (entry.owner != Owner::foreign || entry.presumed_ours) continue;
      // The list is read at once when CMD ends, so a new process in it almost surely came while CMD ran. That
      // no longer follows if the read was held up.
      if (first_seen_afterwards && at - gpu_.run.window.whole().last > gpu_.thresholds().late_sample_time) {
        latecomer_ = Visit{entry.process, step};
      } else {
        note(foreign_, entry, step);
      }
    }
    for (auto& [cause, visits] : foreign_) visits.end_absent(step);
  }

  void conclude(Findings& findings) override {
    for (const auto& [cause, visits] : foreign_) {
      for (const Visit& visit : visits.all())
        findings.add({RuleId::foreign_process, cause, visit.span,
                      fmt::format("{}{} used the GPU", describe(visit.process),
                                  visit.has_company ? " and others" : ""),
                      advice(visit)});
    }
    for (const auto& [cause, visits] : namesakes_) {
      const Visit namesake = visits.together();
      findings.add({RuleId::presumed_ours, "named " + cause, namesake.span,
                    fmt::format("{}{} came during the run, and only a name in --own makes it the benchmark's",
                                describe(namesake.process), namesake.has_company ? ", among others," : ""),
                    "to be sure, give the benchmark's processes as --own pid:N"});
    }
    if (latecomer_) {
      findings.add(
          {RuleId::unknown_process, "latecomer", latecomer_->span,
           describe(latecomer_->process) + " was there after the run, and may have come before its end",
           "run again"});
    }
  }

 private:
  [[nodiscard]] bool born_after_the_end(const ProcessFacts& facts) const {
    if (gpu_.run.spans_nodes) return false;
    const auto& start = gpu_.node.identity.start_ticks;
    if (!start || facts.id.start_ticks <= *start) return false;
    const auto ticks = static_cast<double>(facts.id.start_ticks - *start);
    return (ticks - 2) * start_tick > gpu_.run.window.length();
  }

  static std::string cause_of(const ProcessFacts& facts) {
    std::string cause = fmt::format("{} of {}", facts.name, facts.user.value_or("?"));
    if (facts.slurm) cause += " in job " + facts.slurm->job;
    if (facts.container) cause += " in " + facts.container->id;
    return cause;
  }

  // A container's name, or the client that waits for it, may be learnt a moment after its process is seen.
  void acquit(const ProcessFacts& facts) {
    const auto found = facts.container ? foreign_.find(cause_of(facts)) : foreign_.end();
    if (found != foreign_.end()) found->second.forget(facts.id);
  }

  static void note(std::map<std::string, Visits>& seen, const RosterEntry& entry, Span step) {
    std::string cause = cause_of(*entry.process.facts);
    if (seen.size() >= most_names && !seen.contains(cause)) cause = "others";
    seen[cause].add(
        {entry.process, {min_time(step.first, step.last), step.last}, false, entry.predates_command});
  }

  [[nodiscard]] std::string advice(const Visit& visit) const {
    const bool gate_would_have_helped = visit.predates_command && gpu_.run.gate_skipped;
    std::string advice = gate_would_have_helped ? "drop --no-wait, to wait until it has gone"
                                                : "run again, or pick another GPU with --gpus";
    if (visit.process.anonymous) return advice + "; " + advice_on_anonymous(gpu_.info);
    if (!is_init_process(visit.process))
      advice += "; if it is part of the benchmark, add --own " + pattern_for(*visit.process.facts);
    return advice;
  }

  const GpuContext& gpu_;
  std::map<std::string, Visits> foreign_;
  /// The new processes that would be foreign, were it not for a name in --own.
  std::map<std::string, Visits> namesakes_;
  std::optional<Visit> latecomer_;
};

class DisplayActive final : public GpuRule<DisplayActive> {
 public:
  explicit DisplayActive(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override { gpu_is_busy_ = tick.busy; }

  void on_processes(Span step, Period period, std::span<const RosterEntry> processes) override {
    if (period == Period::during) watch_for_a_load(step, processes);
    loads_.end_absent(step);
    for (const RosterEntry& entry : processes) {
      if (entry.owner != Owner::desktop) continue;
      if (!first_) first_ = entry.process;
      several_ = several_ || entry.process.driver_pid != first_->driver_pid;
      extend(when_, step.last);
    }
  }

  void conclude(Findings& findings) override {
    for (const Visit& load : loads_.all()) {
      findings.add({RuleId::foreign_process, "busy-desktop", load.span,
                    fmt::format("{} of the desktop kept the GPU {} busy", describe(load.process),
                                to_text(*load.process.busy)),
                    "close it, or pick another GPU with --gpus"});
    }
    if (when_) {
      findings.add({RuleId::display_active, "desktop", when_,
                    "a desktop shares it: " + describe(*first_) + (several_ ? " and others" : "")});
    } else if (gpu_.info.display_active) {
      findings.add({RuleId::display_active, "display", std::nullopt, "it also drives a display"});
    }
  }

 private:
  // A game that shares the GPU with the benchmark gets less than half of its time, and so is not foreign
  // outright. On an idle GPU the clock is low, and then a compositor's share is as large as such a game's.
  void watch_for_a_load(Span step, std::span<const RosterEntry> processes) {
    const auto is_load = [&](const RosterEntry& entry) {
      const Reading<Ratio>& busy = entry.process.busy;
      return entry.owner == Owner::desktop && busy && *busy >= gpu_.thresholds().desktop_busy;
    };
    const auto is_ours = [](const RosterEntry& entry) {
      return entry.owner == Owner::ours || entry.presumed_ours;
    };
    const auto load = std::ranges::find_if(processes, is_load);
    if (load == processes.end()) return loaded_.reset();
    if (!loaded_) unloaded_at_ = min_time(step.first, step.last);
    extend(loaded_, step.last);
    const bool is_awake = gpu_is_busy_ || std::ranges::any_of(processes, is_ours);
    if (is_awake && loaded_->length() > gpu_.node.list_interval / 2)
      loads_.add({load->process, {unloaded_at_, step.last}});
  }

  const GpuContext& gpu_;
  bool gpu_is_busy_ = false;
  /// The time spanned by the successive lists that have shown a load.
  std::optional<Span> loaded_;
  /// The time of the list before those.
  Moment unloaded_at_{0};
  Visits loads_;
  std::optional<GpuProcess> first_;
  bool several_ = false;
  std::optional<Span> when_;
};

}  // namespace

std::unique_ptr<Rule> foreign_process(const GpuContext& gpu) { return std::make_unique<ForeignProcess>(gpu); }

std::unique_ptr<Rule> display_active(const GpuContext& gpu) { return std::make_unique<DisplayActive>(gpu); }

}  // namespace gputare::rules
