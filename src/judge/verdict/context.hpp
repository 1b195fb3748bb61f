#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "judge/ownership/roster.hpp"
#include "judge/verdict/coverage.hpp"
#include "judge/verdict/occurrences.hpp"
#include "judge/verdict/part.hpp"
#include "judge/verdict/window.hpp"
#include "record/model/event.hpp"

// What the rules may know of the run, of a node and of a GPU. The judge keeps it up to date.

namespace gputare {

struct RunContext {
  Policy policy;
  RunStarted header;
  /// CMD's process, on the supervisor's node.
  ProcessId command;
  /// The time from CMD's start to its end.
  Window lifetime;
  /// The time that is judged, which is CMD's lifetime or a part of it.
  Window window;
  PhaseTable phases;
  bool gate_skipped = false;
  /// CMD is a launcher on one node, so its start and its CPU time say nothing of the others.
  bool spans_nodes = false;
  bool has_siblings = false;
  std::optional<CommandEnded> ended;
  /// The record has its last line. This is known only when the rules conclude.
  bool complete = false;
  /// How many GPUs all nodes have described.
  std::size_t gpu_count = 0;

  /// Whether a disturbance takes more than `share` of some judged phase. It then counts, however small a
  /// share of the run it is.
  [[nodiscard]] bool weighs_on_a_phase(const Occurrence& seen, Ratio share) const;
};

struct NodeContext {
  const RunContext& run;
  std::string name;
  /// Every process on the node's GPUs is listed.
  bool lists_are_complete = false;
  bool sandboxed = false;
  std::optional<ContainerEngine> engine;
  /// This is set when CMD starts.
  RunIdentity identity;
  Seconds interval = 100ms;
  Seconds list_interval = 500ms;
};

/// The readings that a verdict needs.
enum class Needed { memory, processes, busy, clock, throttle_reasons };

constexpr auto names(Needed /*tag*/) {
  return std::to_array<Named<Needed>>({{Needed::memory, "memory"},
                                       {Needed::processes, "processes"},
                                       {Needed::busy, "utilization"},
                                       {Needed::clock, "clock"},
                                       {Needed::throttle_reasons, "throttle reasons"}});
}

struct GpuContext {
  const RunContext& run;
  const NodeContext& node;
  GpuInfo info;
  std::optional<AppliedLock> own_lock;
  std::optional<Watts> power_limit;
  /// NVIDIA: the clock of a GPU that has a context, from which boost rises with the load.
  std::optional<Megahertz> application_clock;
  /// At most this much of the unlisted memory is the listed processes' managed memory.
  Bytes managed_memory{0};
  Roster roster;
  /// The time from the previous process list to the latest.
  Span list_step;
  /// The last time at which the settings were still what they had been before their latest change.
  Moment settings_held_until{0};
  std::array<Coverage, names(Needed{}).size()> coverages;

  [[nodiscard]] bool lists_are_complete() const { return node.lists_are_complete || info.listed_by_daemon; }
  [[nodiscard]] const Thresholds& thresholds() const { return run.policy.thresholds; }
  [[nodiscard]] const Coverage& coverage(Needed reading) const {
    return coverages.at(static_cast<std::size_t>(reading));
  }

  Coverage& coverage(Needed reading) { return coverages.at(static_cast<std::size_t>(reading)); }

  /// What gputare has set, for this run or before it.
  [[nodiscard]] const GpuSettings& settings() const {
    static constexpr GpuSettings none;
    return own_lock ? own_lock->settings : none;
  }
  /// The locked clock, whether gputare made the lock or --expect-clocks names it. It is unset for a named
  /// clock that the driver gives no number for.
  [[nodiscard]] std::optional<Megahertz> lock() const;
  /// How far a clock may lie from `target` and still be on it.
  [[nodiscard]] Megahertz tolerance(Megahertz target) const;
  /// Whether the power limit is meant to set the pace. It is if we set that limit, if there is no lock, or if
  /// the lock is at the top clock.
  [[nodiscard]] bool is_fixed_power() const;
  /// Whether the run has `--lock-clocks max` on a card that accepts that lock, but runs as it does without
  /// one.
  [[nodiscard]] bool boosts_under_max() const;
  /// Whether neither a lock of ours nor `--expect-clocks` says what the clock should be.
  [[nodiscard]] bool runs_free() const;
};

/// A sample, with what several rules need to know of it.
struct Tick {
  Moment at;
  Period period;
  const Sample& sample;
  /// How much of the judged time this sample stands for.
  Seconds weight{0};
  /// The GPU reads busy, and nothing shows that reading to be left over or false.
  bool busy = false;
  bool fully_busy = false;
  /// The power limit holds the clock down.
  bool at_power_limit = false;
  /// The GPU has some load, however light.
  bool shows_work = false;
  /// The time of the previous regular sample.
  Moment since{0};
  /// The sample was taken for a mark, between two regular ones. A benchmark tends to rest for an instant at a
  /// mark, so this sample is evidence of a disturbance like any other, but stands for no time.
  bool is_extra = false;
  /// Where the process list was read with this sample and counts, this is the time of the list before it.
  std::optional<Moment> previous_list;

  [[nodiscard]] bool has_reason(std::uint64_t mask) const {
    return sample.throttle_reasons && sample.throttle_reasons->any_of(mask);
  }
};

/// Whether a sample counts for the judged part of a run. A sample inside the part does, and so does the first
/// sample after a stretch that was too short to hold one.
bool speaks_for_part(const Tick& tick, const Window& part);

}  // namespace gputare
