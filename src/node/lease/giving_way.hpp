#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/ticket.hpp"

// The signs, in the folder of the leases, by which a hold is asked to end. Its holder acts on them, since
// nobody else may be able to undo its settings.

namespace gputare {

/// Shows that this process waits for GPUs that others hold, by a shared flock on GPU-UUID.wanted.
class Knock {
 public:
  explicit Knock(Path state_dir) : state_dir_(std::move(state_dir)) {}

  /// From now on, for just these.
  void on(const std::vector<std::string>& gpus);

 private:
  Path state_dir_;
  std::map<std::string, UniqueFd> files_;
};

bool has_waiter(const Path& state_dir, const std::string& gpu);

/// Notes that something of this user's is on a GPU that they have locked.
void note_use(const Path& state_dir, const std::string& gpu, unsigned uid);
/// Nothing if there is no such note.
std::optional<Seconds> time_since_use(const Path& state_dir, const std::string& gpu, unsigned uid);

/// For as long as it lives, it tells a run to give up its GPUs. Only root and the run's user are obeyed.
class EndOrder {
 public:
  EndOrder(const Path& state_dir, const std::string& run_id);
  ~EndOrder();
  EndOrder(const EndOrder&) = delete;
  EndOrder& operator=(const EndOrder&) = delete;

 private:
  Path path_;
};

enum class HoldEnd { ordered, too_long, idle };

/// Why this run of ours must give up its GPUs, if it must. Nothing of ours has been on them for `idle`.
std::optional<HoldEnd> why_hold_ends(const Path& state_dir, const Ticket& ticket, Seconds idle);

}  // namespace gputare
