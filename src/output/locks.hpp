#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/json.hpp"
#include "output/result.hpp"
#include "output/style.hpp"
#include "record/model/event.hpp"
#include "record/model/hold.hpp"

namespace gputare {

/// "locked at 1410 MHz by user ana since 2026-03-01 14:02:11, until gputare restore", printable.
std::string describe(const SeenLock& lock);

/// "held by user ana's gputare start (pid 4100) for 2 h 5 min, idle for 1 h 58 min", printable.
std::string describe(const Hold& hold);

/// What `gputare lock` did on a node.
struct LockResult {
  Hello hello;
  /// The journal's entries for the chosen GPUs, once they are locked.
  std::vector<SeenLock> locks;
  std::optional<Route> route;
  /// Why nothing was locked.
  std::optional<Error> error;
  /// Set if a lock failed part of the way and could not be undone.
  std::optional<Error> restore_error;

  [[nodiscard]] int exit_code() const;
};

/// What `gputare restore` did on a node.
struct RestoreResult {
  Hello hello;
  std::vector<std::string> restored;
  /// The locks that stay, because they belong to a live run or to another user.
  std::vector<SeenLock> kept;
  /// The leases of runs that were told to give way, and of those that were not.
  std::vector<Hold> ended_holds;
  std::vector<Hold> kept_holds;
  /// Why the restore could not begin.
  std::optional<Error> error;
  std::optional<Error> restore_error;

  [[nodiscard]] int exit_code() const;
};

CommandResult result_of(const LockResult& lock, bool as_json);
CommandResult result_of(const RestoreResult& restore, bool as_json);

/// "GPUs 0-3", or their UUIDs where the node does not list them.
std::string label_uuids(const Hello& hello, const std::vector<std::string>& uuids);

output::Json seen_lock_json(const SeenLock& lock);
output::Json hold_json(const Hold& hold);

}  // namespace gputare
