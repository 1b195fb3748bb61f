#pragma once

#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

// How `run`, `lock` and `restore` have a keeper make and undo settings. No signal cuts a request to a keeper
// short.

namespace gputare {

/// Asks the keeper for a change. The deadline only guards against a keeper that is stuck.
Result<> ask_keeper(Supervisor& supervisor, const Options& options, Request::Body request);

/// Undoes the locks that dead owners left on these GPUs, and says so. A failure is only a warning.
void recover_leftovers(Supervisor& supervisor, const Options& options, const std::vector<SeenLock>& locks,
                       const std::vector<std::string>& gpus);

/// Returns "gputare restore", with the flags that it needs here.
std::string restore_command(const Options& options);

/// Takes one snapshot of these GPUs, and fails if another user works there, unless --force is given. It is
/// for settings that are made with no gate before them.
Result<> check_nobody_else_works(Supervisor& supervisor, const Options& options,
                                 const std::vector<std::string>& gpus);

/// A lock that this process asks for. The keeper makes and undoes it. If the keeper has gone, the
/// journal says what it left.
class RunLock {
 public:
  RunLock(Supervisor& supervisor, const Options& options, std::string run_id);
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  Result<Locked> lock(const std::vector<std::string>& gpus, Until until = Until::run_ends);
  /// Returns the lock again for a later run under it, and fails if the lock has ended meanwhile.
  [[nodiscard]] Result<Locked> still_held(const std::vector<std::string>& gpus) const;
  [[nodiscard]] bool was_refused() const { return refused_; }

  /// Ends a run's lock, or cleans up after `lock` has failed. No signal cuts it short, and it may be
  /// repeated.
  Result<> release();

 private:
  [[nodiscard]] std::vector<std::string> journalled(bool only_held) const;
  Result<> release_now();
  Result<> clean_up_after_loss();
  [[nodiscard]] std::string mend(const std::vector<std::string>& gpus) const;

  Supervisor& supervisor_;
  const Options& options_;
  std::string run_id_;
  std::vector<std::string> gpus_;
  Locked locked_;
  bool refused_ = false;
  /// A daemon may keep its journal where this process cannot see it.
  bool seen_in_journal_ = false;
  bool has_lost_the_daemon_ = false;
  std::optional<Result<>> released_;
  Subscription events_;
};

/// Makes the settings of the user's own standing lock again, since a reset of the GPU may have ended them.
Result<> renew_standing_lock(Supervisor& supervisor, const Options& options, const Lock& request);

}  // namespace gputare
