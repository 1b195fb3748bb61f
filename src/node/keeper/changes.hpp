#pragma once

#include <vector>

#include "node/keeper/kept_node.hpp"

namespace gputare {

/// The settings that one keeper has changed. For each GPU the keeper reads the old values, writes the journal
/// entry, and then makes the change. Later it restores the values, and then removes the entry.
class Changes {
 public:
  /// With `for_a_guest`, a refusal does not name the owner of a lock that is in the way.
  explicit Changes(const KeptNode& node, bool for_a_guest = false) : node_(node), for_a_guest_(for_a_guest) {}

  /// Locks all of the GPUs or none. After a failure, `restore` reports what could not be undone. `route`
  /// decides how settings are made. A standing lock is handed over to the journal, and `restore` leaves it
  /// alone.
  ChangeResult<Locked> lock(const Lock& request, Route route, const PermissionCheck& permits = {},
                            bool outlives_job = false);

  /// Undoes the changes. A change that cannot be undone stays in the journal, and each later call reports it
  /// again.
  Result<> restore();

  [[nodiscard]] bool holds_settings() const { return !changes_.empty(); }
  /// The id in the journal entries of the latest lock.
  [[nodiscard]] const std::string& lock_id() const { return lock_id_; }

 private:
  struct Attempt;

  ChangeResult<> try_to_lock(Attempt& attempt);
  ChangeResult<> make_again(Attempt& attempt, const OpenGpu& gpu, const JournalFile& file) const;
  ChangeResult<> set(Attempt& attempt, const std::vector<OpenGpu>& gpus);
  ChangeResult<std::vector<SettingsPlan>> plan(Attempt& attempt, const std::vector<OpenGpu>& gpus,
                                               bool is_new) const;
  ChangeResult<> apply(Attempt& attempt, const OpenGpu& gpu, const SettingsPlan& plan);

  const KeptNode& node_;
  bool for_a_guest_;
  std::string lock_id_;
  std::vector<ChangedGpu> changes_;
  Result<> restored_;
};

}  // namespace gputare
