#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/ownership/ownership.hpp"

namespace gputare {

/// Decides which containers on one GPU were started by CMD's container clients. An engine starts a
/// container's processes itself, so ancestry cannot tell. Each client accounts for one container.
class ContainerClaims {
 public:
  bool covers(const ProcessFacts& process, std::span<const ContainerClient> clients, const RunIdentity& run);

 private:
  struct Claim {
    ContainerClient client;
    std::string container;
  };

  /// The oldest claim comes first. A claim outlasts its client, as a container can.
  std::vector<Claim> claims_;
};

/// The reason for taking a process for ours, where that cannot be proved.
enum class Presumption {
  open_device,  // its PID is another namespace's, and our own processes' open devices account for it
  container,    // a container client of CMD's accounts for its container
  same_task,    // it came after CMD's start, in our own Slurm task
};

/// A process on a GPU, with what earlier lists have shown of it.
struct RosterEntry {
  GpuProcess process;
  Owner owner = Owner::unknown;
  std::optional<Presumption> presumed_ours;
  /// The process was on the GPU before CMD started.
  bool predates_command = false;
  /// The time of the first list that had the process, on the boot clock.
  Seconds first_seen{0};
  /// `can_work` was true in some list.
  bool could_work = false;
  /// The process was listed while one of our own processes held the device open.
  bool met_a_holder = false;

  /// Whether the process can run work, as far as the driver tells. If it cannot, it is dead or only holds
  /// memory.
  [[nodiscard]] bool can_work() const { return process.has_queue.value_or(true); }

  /// Whether the process came after CMD's start, under a PID that we cannot look up.
  [[nodiscard]] bool is_new_and_unresolved() const {
    return owner == Owner::unknown && process.lookup == Lookup::other_namespace && !predates_command;
  }
};

/// Follows the processes on one GPU from list to list, and decides whose each is.
class Roster {
 public:
  struct Listing {
    Seconds at{0};
    std::span<const GpuProcess> processes;
    bool display_active = false;
    /// This is the last list from before CMD's start.
    bool opening = false;
    /// How many of our processes hold the device open.
    int device_holders = 0;
    /// How many of those have ended and may still be listed. It is unset until the driver is seen to list
    /// one.
    std::optional<int> ended_holders;
    /// The number of unresolved new processes that are only on the node's other GPUs. The same holders must
    /// account for those too.
    int new_processes_elsewhere = 0;
    std::span<const ContainerClient> clients;
  };

  void update(const Listing& listing, const Policy& policy, const RunIdentity& run);
  /// Call this when the list was read again and is the same, since holders may have come free on the node's
  /// other GPUs.
  void presume_by_open_devices(int new_processes_elsewhere);

  [[nodiscard]] std::span<const RosterEntry> processes() const { return entries_; }
  /// The driver has listed one of our processes after its exit, just as it does a living one.
  [[nodiscard]] bool lists_the_dead() const { return lists_the_dead_; }
  /// Whether more new processes have a queue than we have processes that hold the device open. Then one of
  /// them is not ours, whichever were presumed to be.
  [[nodiscard]] bool is_crowded() const { return is_crowded_; }
  /// Whether some new process that can work has no device holder of ours to account for it.
  [[nodiscard]] bool lacks_places() const;

 private:
  /// Returns the places that are left.
  std::ptrdiff_t place_workers(std::ptrdiff_t places);
  void presume_by_company(const Listing& listing, const RunIdentity& run);

  /// The oldest process comes first.
  std::vector<RosterEntry> entries_;
  /// How many of our processes hold the device open, counting those that have ended and may still be listed.
  std::ptrdiff_t holders_ = 0;
  bool lists_the_dead_ = false;
  bool is_crowded_ = false;
  ContainerClaims claims_;
};

}  // namespace gputare
