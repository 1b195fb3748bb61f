#pragma once

#include <optional>

#include "node/driver/driver_call.hpp"
#include "node/keeper/changes.hpp"
#include "node/keeper/daemon_link.hpp"

namespace gputare {

/// Makes and undoes settings by whichever route has the privilege: the daemon, which outlives a killed job,
/// then this process's own, then `sudo -n nvidia-smi`.
class Routes {
 public:
  explicit Routes(Open setup) : node_(std::move(setup)) {}

  /// After a failure, `release` reports what could not be undone.
  Result<Locked> lock(Lock request);
  Result<> release();
  Result<> recover(const Recover& request);

  [[nodiscard]] pollfd interest() const { return daemon_ ? daemon_->interest() : pollfd{.fd = -1}; }
  /// True once, when the daemon that holds our lock has gone.
  bool notice_lost_daemon();

 private:
  ChangeResult<Locked> lock_by(Route route, const Lock& request);
  ChangeResult<Locked> lock_by_daemon(const Lock& request);
  Result<> release_by_daemon();
  [[nodiscard]] Result<> recover_by_daemon(const Recover& request, const std::vector<JournalFile>& due) const;
  [[nodiscard]] std::vector<JournalFile> entries_of_daemons_lock() const;
  /// The daemon starts the driver for each client, which takes it no longer than it took this process.
  [[nodiscard]] Seconds time_for_daemon() const {
    return node_.setup().driver_timeout * 3 + DriverStart::duration();
  }

  KeptNode node_;
  Changes changes_{node_};

  /// Set while the daemon holds settings for us, or may.
  std::optional<DaemonLink> daemon_;
  Lock daemons_lock_;
  /// We share the daemon's state folder, so an entry that has gone has been undone.
  bool sees_daemons_journal_ = false;
  bool loss_noticed_ = false;
};

}  // namespace gputare
