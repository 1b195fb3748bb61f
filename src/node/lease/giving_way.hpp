#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/hold.hpp"

// The marker files, in the folder of the leases, that ask a hold to end. The process with the hold acts on
// them itself, since nobody else may be able to undo its settings.

namespace gputare {

/// Shows that this process waits for GPUs that others hold, by a shared flock on GPU-UUID.wanted.
class WaiterFlag {
 public:
  explicit WaiterFlag(Path state_dir) : state_dir_(std::move(state_dir)) {}

  /// Flags these GPUs, and clears the flag on any others.
  void set(const std::vector<std::string>& gpus);

 private:
  Path state_dir_;
  std::map<std::string, UniqueFd> files_;
};

bool has_waiter(const Path& state_dir, const std::string& gpu);

/// Flagged in place of a GPU, this asks the node's runs to put their verdicts so far on their tickets.
inline constexpr const char* verdicts_so_far = "verdicts";

/// Notes that one of this user's processes is on a GPU that they have locked.
void note_use(const Path& state_dir, const std::string& gpu, unsigned uid);
/// Returns the time since the last `note_use`, if there has been one.
std::optional<Seconds> time_since_use(const Path& state_dir, const std::string& gpu, unsigned uid);

/// Tells a run to give up its GPUs, for as long as this object lives. A run obeys only root and its own user.
class EndOrder {
 public:
  EndOrder(const Path& state_dir, const std::string& run_id);
  ~EndOrder();
  EndOrder(const EndOrder&) = delete;
  EndOrder& operator=(const EndOrder&) = delete;

 private:
  Path path_;
};

/// Returns why the run of the user `uid` must give up its GPUs, if it must. `idle` is the time since the user
/// last had a process on them.
std::optional<HoldEnd> why_hold_ends(const Path& state_dir, const Ticket& ticket, Seconds idle, unsigned uid);

}  // namespace gputare
