#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/time.hpp"
#include "record/model/outcome.hpp"
#include "record/model/process.hpp"

// A hold is whatever keeps other gputare commands off a GPU: a standing lock, or a run's lease.

namespace gputare {

enum class HoldKind { lock, run, start };

constexpr auto names(HoldKind /*tag*/) {
  return std::to_array<Named<HoldKind>>(
      {{HoldKind::lock, "lock"}, {HoldKind::run, "run"}, {HoldKind::start, "start"}});
}

/// The site's limits on a hold. An unset member means no limit.
struct HoldLimits {
  std::optional<Seconds> longest;
  /// A hold gives way to a waiter once its owner has had no process on the GPU for this long.
  std::optional<Seconds> longest_idle;
};

/// How often a hold's use is noted. It is often enough that a note is never much older than the use.
constexpr Seconds use_interval(std::optional<Seconds> longest_idle) {
  return std::clamp<Seconds>(longest_idle.value_or(1h) / 10, 100ms, 30s);
}

/// A hold on one GPU, as anybody on the node may see it.
struct Hold {
  std::string gpu;
  HoldKind kind = HoldKind::lock;
  unsigned uid = 0;
  std::string user;
  std::string run_id;
  /// The PID of a run's supervisor. A lock has none.
  std::optional<int> pid;
  /// The supervisor has been stopped, as by Ctrl-Z.
  bool stopped = false;
  Seconds age{0};
  /// How long ago a process of the owner was last seen on the GPU. It is unset where nobody watches for that.
  std::optional<Seconds> idle;
  std::optional<Seconds> longest_idle;

  /// Whether the hold has been idle for so long that it would give way to a waiter.
  [[nodiscard]] bool is_forgotten() const { return idle && longest_idle && *idle >= *longest_idle; }
};

enum class HoldEnd { ordered, too_long, idle };

constexpr auto names(HoldEnd /*tag*/) {
  return std::to_array<Named<HoldEnd>>(
      {{HoldEnd::ordered, "ordered"}, {HoldEnd::too_long, "too-long"}, {HoldEnd::idle, "idle"}});
}

enum class Stage {
  waiting,
  /// Something that the queue cannot mend is in the run's way, so later runs may pass it. It keeps its place.
  standing_aside,
  preparing,
  running,
  /// CMD has ended, and the run goes on watching for the siblings that rely on it.
  finishing,
  closing,
};

constexpr auto names(Stage /*tag*/) {
  return std::to_array<Named<Stage>>({{Stage::waiting, "waiting"},
                                      {Stage::standing_aside, "standing-aside"},
                                      {Stage::preparing, "preparing"},
                                      {Stage::running, "running"},
                                      {Stage::finishing, "finishing"},
                                      {Stage::closing, "closing"}});
}

/// A MIG instance of a GPU.
struct Slice {
  std::string gpu;
  std::string instance;

  bool operator==(const Slice&) const = default;
};

/// A run's verdict, if it ended now. Every user of the node can read it, so it has no finding's message,
/// which may name somebody's process.
struct SoFar {
  Verdict verdict = Verdict::clean;
  /// The rules that give the run this verdict. They are text, since a later version may have more.
  std::vector<std::string> rules;
  /// The UUIDs of the first few GPUs that their findings are about.
  std::vector<std::string> gpus;

  bool operator==(const SoFar&) const = default;
};

/// What a gputare command tells the others on its node: its place in the queue, and what it holds.
struct Ticket {
  std::string run_id;
  /// It is 0 in a ticket that the daemon shows to a container.
  int pid = 0;
  /// For people: the name of CMD's program, or the subcommand. Every user reads it, so it has no arguments.
  std::string command;
  /// The command releases its GPUs in a moment, as `lock` does.
  bool brief = false;
  HoldKind kind = HoldKind::run;
  /// A run that descends from this process is nested in this one.
  ProcessId root;
  /// When the command joined the queue, on the boot clock. The earlier one goes first.
  Seconds place{0};

  Stage stage = Stage::waiting;
  /// The GPUs that the command waits for or, from `preparing` on, that it holds or has borrowed.
  std::vector<std::string> gpus;
  /// If a GPU has slices here, the command wants only those slices of it.
  std::vector<Slice> slices;
  /// When the command took its GPUs, on the boot clock, and the site's limits at that time.
  Seconds held_since{0};
  std::optional<Seconds> longest_hold;
  std::optional<Seconds> longest_idle;

  /// This is the same for the tasks of one Slurm step.
  std::optional<std::string> sibling_group;
  /// The ids of the siblings that watch some of its GPUs for it.
  std::vector<std::string> relies_on;
  /// The run's verdict, for the siblings that rely on it.
  std::optional<Verdict> verdict;
  /// This is set only while CMD runs and somebody wants to know.
  std::optional<SoFar> so_far;

  bool operator==(const Ticket&) const = default;
  [[nodiscard]] bool holds() const { return stage >= Stage::preparing; }
};

}  // namespace gputare
