#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/names.hpp"
#include "base/time.hpp"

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

}  // namespace gputare
