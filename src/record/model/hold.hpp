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

/// What the site allows a hold. Nothing stands for no limit.
struct HoldLimits {
  std::optional<Seconds> longest;
  /// After so long with nothing of its owner's on the GPU, it gives way to a waiter.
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
  /// That of a run's supervisor. A lock has none.
  std::optional<int> pid;
  /// The supervisor has been stopped, as by Ctrl-Z.
  bool stopped = false;
  Seconds age{0};
  /// How long ago anything of its owner's was last seen on the GPU. Nothing where nobody looks.
  std::optional<Seconds> idle;
  std::optional<Seconds> longest_idle;

  /// It would give way to a waiter.
  [[nodiscard]] bool is_forgotten() const { return idle && longest_idle && *idle >= *longest_idle; }
};

enum class Stage {
  waiting,
  /// Something that the queue cannot mend is in its way, so later runs may pass it. It keeps its place.
  standing_aside,
  preparing,
  running,
  /// CMD has ended, and it watches on for the siblings that rely on it.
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

/// What a gputare command tells the others on its node: its place in the queue, and what it holds.
struct Ticket {
  std::string run_id;
  int pid = 0;
  /// For people: the name of CMD's program, or the subcommand. Every user reads it, so it has no arguments.
  std::string command;
  /// It lets go in a moment, as `lock` does.
  bool brief = false;
  HoldKind kind = HoldKind::run;
  /// A run that descends from this process is nested in this one.
  ProcessId root;
  /// On the boot clock. The earlier goes first.
  Seconds place{0};

  Stage stage = Stage::waiting;
  /// Those that it waits for or, from `preparing` on, those that it holds or has borrowed.
  std::vector<std::string> gpus;
  /// Of a GPU that has any here, it wants only these.
  std::vector<Slice> slices;
  /// When it took them, on the boot clock, and the site's limits at that time.
  Seconds held_since{0};
  std::optional<Seconds> longest_hold;
  std::optional<Seconds> longest_idle;

  /// The same for the tasks of one Slurm step.
  std::optional<std::string> sibling_group;
  /// The ids of the siblings that watch some of its GPUs for it.
  std::vector<std::string> relies_on;
  /// Its last word, for the siblings that rely on it.
  std::optional<Verdict> verdict;

  bool operator==(const Ticket&) const = default;
  [[nodiscard]] bool holds() const { return stage >= Stage::preparing; }
};

}  // namespace gputare
