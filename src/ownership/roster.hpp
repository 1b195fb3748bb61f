#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ownership/ownership.hpp"

namespace gputare {

/// A process on a GPU, with what earlier lists have shown of it.
struct Occupant {
  GpuProcess process;
  Owner owner = Owner::unknown;
  /// Its owner is unknown, but our own processes' open devices account for it.
  bool presumed_ours = false;
  /// It was on the GPU before CMD started.
  bool predates_command = false;
  /// On the boot clock.
  Seconds first_seen{0};

  /// It came after CMD's start, under a PID that we cannot look up.
  [[nodiscard]] bool is_unresolved_newcomer() const {
    return owner == Owner::unknown && process.lookup == Lookup::other_namespace && !predates_command;
  }
};

/// Who is on one GPU, from list to list.
class Roster {
 public:
  struct Listing {
    Seconds at{0};
    std::span<const GpuProcess> processes;
    bool display_active = false;
    /// It is the last list from before CMD's start.
    bool opening = false;
    /// How many of our processes hold the device open.
    int device_holders = 0;
    /// Unresolved newcomers on the node's other GPUs alone, which those same holders must account for.
    int newcomers_elsewhere = 0;
  };

  void update(const Listing& listing, const Policy& policy, const RunIdentity& run);

  [[nodiscard]] std::span<const Occupant> occupants() const { return occupants_; }

 private:
  void presume(const Listing& listing);

  /// Oldest first.
  std::vector<Occupant> occupants_;
};

}  // namespace gputare
