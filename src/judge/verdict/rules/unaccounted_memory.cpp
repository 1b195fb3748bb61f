#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/ownership/ledger.hpp"
#include "judge/verdict/rule.hpp"

namespace gputare::rules {
namespace {

/// Sums the memory of the processes that have left the list. A driver may drop a process from the list before
/// its memory is free.
class Departures {
 public:
  void add(std::span<const RosterEntry> processes, Bytes managed) {
    const bool has_same_pids = std::ranges::equal(
        processes, present_,
        [](const RosterEntry& entry, const auto& known) { return entry.process.driver_pid == known.first; });
    if (!has_same_pids) note_departures(processes);
    for (const RosterEntry& entry : processes)
      present_[entry.process.driver_pid] = entry.process.memory.value_or(Bytes{0});
    managed_ = managed;
  }

  Bytes take() { return std::exchange(left_, Bytes{0}); }

 private:
  void note_departures(std::span<const RosterEntry> processes) {
    auto gone = std::exchange(present_, {});
    for (const RosterEntry& entry : processes) gone.erase(entry.process.driver_pid);
    for (const auto& [pid, size] : gone) left_ += size > Bytes{0} ? size : Ledger::any_size;
    if (!gone.empty()) left_ += managed_;
  }

  std::map<int, Bytes> present_;
  Bytes managed_{0};
  Bytes left_{0};
};

/// The largest amount of some kind of memory that was seen, and when any was seen.
struct Sightings {
  Bytes most{0};
  std::optional<Span> when;

  void add(Bytes amount, Span span) {
    most = std::max(most, amount);
    extend(when, span);
  }
};

class UnaccountedMemory final : public GpuRule<UnaccountedMemory> {
 public:
  explicit UnaccountedMemory(const GpuContext& gpu) : gpu_(gpu) {}

  void on_processes(Span step, Period period, std::span<const RosterEntry> processes) override {
    if (period == Period::before) opening_managed_ = gpu_.managed_memory;
    departures_.add(processes, gpu_.managed_memory);
    has_arrival_ = std::ranges::count(processes, step.last, &RosterEntry::first_seen) > 0;
    // Some NVIDIA drivers give 0 bytes for every process in a container, whatever it holds.
    sizes_are_false_ =
        gpu_.info.vendor == Vendor::nvidia && std::ranges::any_of(processes, [](const RosterEntry& entry) {
          return entry.process.memory == Reading<Bytes>{Bytes{0}};
        });
    lacks_sizes_ = lacks_sizes_ || sizes_are_false_;
    lists_the_dead_ = std::ranges::any_of(processes, [](const RosterEntry& entry) {
      return entry.process.lookup == Lookup::exited || !entry.can_work();
    });
    has_desktop_ = has_desktop_ || std::ranges::count(processes, Owner::desktop, &RosterEntry::owner) > 0;
  }

  void on_tick(const Tick& tick) override {
    const Sample& sample = tick.sample;
    if (tick.period == Period::before) return note_opening(sample);
    lacks_sizes_ = lacks_sizes_ || sample.unlisted_memory.is(Missing::not_supported);
    if (!sample.memory_used || has_closed_) return;
    const bool has_entry = sample.unlisted_memory && !sizes_are_false_;
    if (has_entry && !opening_) opening_ = *sample.unlisted_memory;
    if (!opening_) return;
    if (!ledger_) open_ledger();
    ledger_->note_use(gpu_.run.lifetime.clamp(tick.at), *sample.memory_used);
    if (has_entry) {
      enter(tick);
    } else if (has_arrival_ && (sizes_are_false_ || sample.unlisted_memory.is(Missing::not_supported))) {
      ledger_->add_arrival_without_size();
    }
    has_arrival_ = false;
    has_closed_ = tick.period == Period::after && sample.process_count;
  }

  void conclude(Findings& findings) override {
    if (ledger_) ledger_->close();
    const bool reported = report_opening(findings);
    if (managed_.when) {
      findings.add({RuleId::presumed_ours, "managed-memory", managed_.when,
                    to_text(managed_.most) +
                        " that no process is listed with is taken for the command's managed memory"});
    }
    if (like_ours_.when) {
      findings.add({RuleId::presumed_ours, "passing-memory", like_ours_.when,
                    to_text(like_ours_.most) + " that no process was listed with for a moment is taken for "
                                               "the command's, whose memory comes and goes"});
    }
    for (const Occurrence& each : unaccounted_) {
      findings.add({RuleId::unknown_process, "unaccounted-memory", each.span,
                    to_text(Bytes{each.most}) + " appeared that no listed process holds" + where(),
                    advice()});
    }
    if (unaccounted_.empty() && !reported && hides_processes() &&
        gpu_.coverage(Needed::processes).had_value()) {
      findings.add(
          {RuleId::unsupported, "hidden-processes", std::nullopt,
           std::string{"other processes are hidden in this PID namespace, "} +
               (lacks_sizes_ ? "and a passing one may go unseen" : "so only their memory would show") +
               (gpu_.info.why_no_daemon ? "; " + without_daemon() : ""),
           way_to_see_all_processes(gpu_.info) + " to be sure"});
    } else if (gpu_.info.why_no_daemon) {
      findings.add({RuleId::unsupported, "no-host-view", std::nullopt, without_daemon(),
                    way_to_see_all_processes(gpu_.info)});
    }
  }

 private:
  void note_opening(const Sample& sample) {
    // If no process is listed, used memory can stand in for unlisted memory, which is missing when memory
    // moves too fast.
    const bool nobody_listed = sample.process_count == Reading<Count>{Count{0}};
    if (sample.unlisted_memory) {
      opening_ = *sample.unlisted_memory;
    } else if (nobody_listed && sample.memory_used) {
      opening_ = *sample.memory_used;
    }
  }

  void open_ledger() {
    // A server of the benchmark's may have had managed memory all along.
    const Ledger::Opening opening{.level = *opening_ - opening_managed_,
                                  .least_level = is_headless() ? idle_memory(gpu_.info) : *opening_,
                                  .host_keeps_pages = gpu_.info.shares_host_memory};
    ledger_.emplace(opening, gpu_.thresholds(), [this](const Ledger::Unaccounted& found) {
      const Span span{found.first, found.last};
      if (gpu_.run.window.overlap(span) <= 0s) return;
      if (found.may_be_ours) return like_ours_.add(found.amount, span);
      const Seconds step = gpu_.node.interval;
      unaccounted_.add({.span = {span.first - step, span.last + step}, .most = found.amount.value});
    });
  }

  void enter(const Tick& tick) {
    const Bytes unlisted = *tick.sample.unlisted_memory;
    const Bytes managed = std::min(gpu_.managed_memory, unlisted - *opening_ + opening_managed_);
    if (managed > gpu_.thresholds().unaccounted_memory && gpu_.run.window.period(tick.at) == Period::during)
      managed_.add(managed, {tick.at, tick.at});
    const bool has_had_time = tick.at - gpu_.run.lifetime.whole().first >= gpu_.thresholds().unaccounted_time;
    if (!opening_drains_ && (has_had_time || tick.period == Period::after))
      opening_drains_ = *opening_ - unlisted > gpu_.thresholds().unaccounted_spread;
    ledger_->add({.at = gpu_.run.lifetime.clamp(tick.at),
                  .used = *tick.sample.memory_used,
                  .unlisted = unlisted,
                  .managed = std::max(managed, Bytes{0}),
                  .departed = departures_.take(),
                  .lists_the_dead = lists_the_dead_});
  }

  [[nodiscard]] bool is_headless() const { return !gpu_.info.display_active && !has_desktop_; }
  [[nodiscard]] bool hides_processes() const {
    return !gpu_.lists_are_complete() && !gpu_.info.lists_host_pids;
  }

  [[nodiscard]] std::string without_daemon() const {
    return "the run lacks the host's view from gputare daemon: " + printable(gpu_.info.why_no_daemon->what);
  }

  [[nodiscard]] std::string where() const {
    if (!gpu_.lists_are_complete()) return ", and this PID namespace may hide processes";
    return gpu_.info.shares_host_memory ? ", on a GPU whose memory the host also uses" : "";
  }

  [[nodiscard]] std::string advice() const {
    return fmt::format("{}; if it is the benchmark's own, add --rule unknown-process=note",
                       gpu_.lists_are_complete() ? "run again, and see gputare who meanwhile"
                                                 : way_to_see_all_processes(gpu_.info));
  }

  /// The ledger starts from the opening level, so that level must be one that the gate would pass. The gate
  /// may have been skipped, or a process may have come after it, while the clocks were being locked.
  bool report_opening(Findings& findings) const {
    if (!opening_ || gpu_.info.shares_host_memory) return false;
    const Bytes level = *opening_ - opening_managed_;
    const auto limit = memory_limit(gpu_.run.policy.gate.max_memory, gpu_.info, is_headless());
    if (!limit || level <= *limit) return false;

    findings.add(
        {RuleId::unknown_process, "opening-memory", std::nullopt,
         fmt::format("{} that no listed process holds was already in use{}", to_text(level), where()),
         gpu_.run.gate_skipped
             ? "drop --no-wait, to wait until it is free; if it is harmless, raise --max-memory"
             : "run again: it came just after the gate had opened",
         gpu_.lists_are_complete() && opening_drains_.value_or(false)});
    return true;
  }

  const GpuContext& gpu_;
  bool sizes_are_false_ = false;
  bool lacks_sizes_ = false;
  /// The list that belongs to the next sample has a new process.
  bool has_arrival_ = false;
  bool lists_the_dead_ = false;
  bool has_desktop_ = false;
  bool has_closed_ = false;
  std::optional<Bytes> opening_;
  Bytes opening_managed_{0};
  /// If the opening memory drains, an earlier program has left it, and no living process holds it.
  std::optional<bool> opening_drains_;
  Departures departures_;
  std::optional<Ledger> ledger_;
  Sightings managed_;
  Sightings like_ours_;
  Occurrences unaccounted_{0s};
};

constexpr std::size_t most_gpus_of_a_node = 256;

class MemoryThatStayed final : public Rule {
 public:
  explicit MemoryThatStayed(const NodeContext& node) : node_(node) {}

  void on_lingered(const Lingered& lingered) override {
    if (by_gpu_.size() < most_gpus_of_a_node) by_gpu_[lingered.gpu] = lingered;
  }

  void conclude(Findings& findings) override {
    for (const auto& [gpu, lingered] : by_gpu_) {
      findings.about(gpu).add({RuleId::unknown_process, "lingering-memory", std::nullopt,
                               fmt::format("{} came during the run and was still in use {} after our "
                                           "processes had gone, and this PID namespace may hide processes",
                                           to_text(lingered.memory), to_text(lingered.lasted)),
                               way_to_see_all_processes(node_.sandboxed, node_.engine)});
    }
  }

 private:
  const NodeContext& node_;
  std::map<std::string, Lingered> by_gpu_;
};

}  // namespace

std::unique_ptr<Rule> unaccounted_memory(const GpuContext& gpu) {
  return std::make_unique<UnaccountedMemory>(gpu);
}

std::unique_ptr<Rule> lingering_memory(const NodeContext& node) {
  return std::make_unique<MemoryThatStayed>(node);
}

}  // namespace gputare::rules
