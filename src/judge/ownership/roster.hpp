#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "judge/ownership/ownership.hpp"

namespace gputare {

/// Which containers on one GPU are the work of CMD's clients. An engine starts a container's processes
/// itself, so ancestry cannot tell. Each client accounts for one container.
class ContainerClaims {
 public:
  bool covers(const ProcessFacts& process, std::span<const ContainerClient> clients, const RunIdentity& run);

 private:
  struct Claim {
    ContainerClient client;
    std::string container;
  };

  /// Oldest first. A claim outlasts its client, as a container can.
  std::deque<Claim> claims_;
};

/// Why a process that cannot be shown to be ours is taken to be.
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
  /// It was on the GPU before CMD started.
  bool predates_command = false;
  /// On the boot clock.
  Seconds first_seen{0};
  /// Some list has found that it `can_work`.
  bool could_work = false;
  /// Some list has had it while one of our processes held the device open.
  bool met_a_holder = false;

  /// As far as the driver tells. One that cannot is dead, or only holds memory.
  [[nodiscard]] bool can_work() const { return process.has_queue.value_or(true); }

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
    /// How many that have ended may still be listed. Nothing until the driver is seen to do that.
    std::optional<int> ended_holders;
    /// Unresolved newcomers on the node's other GPUs alone, which those same holders must account for.
    int newcomers_elsewhere = 0;
    std::span<const ContainerClient> clients;
  };

  void update(const Listing& listing, const Policy& policy, const RunIdentity& run);
  /// The list was read again and is the same, but holders may have come free on the node's other GPUs.
  void presume_by_open_devices(int newcomers_elsewhere);

  [[nodiscard]] std::span<const RosterEntry> occupants() const { return entries_; }
  /// The driver has listed one of our processes after its exit, just as it does a living one.
  [[nodiscard]] bool lists_the_dead() const { return lists_the_dead_; }
  /// More newcomers have a queue than we have holders, so one is not ours, whichever got the places.
  [[nodiscard]] bool is_crowded() const { return is_crowded_; }
  /// Some newcomer that can work has no holder to account for it.
  [[nodiscard]] bool lacks_places() const;

 private:
  /// Returns the places that are left.
  std::ptrdiff_t place_workers(std::ptrdiff_t places);
  void presume_by_company(const Listing& listing, const RunIdentity& run);

  /// Oldest first.
  std::vector<RosterEntry> entries_;
  /// With those that have ended and may still be listed.
  std::ptrdiff_t holders_ = 0;
  bool lists_the_dead_ = false;
  bool is_crowded_ = false;
  ContainerClaims claims_;
};

}  // namespace gputare
