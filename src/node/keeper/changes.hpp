#pragma once

#include <vector>

#include "node/keeper/kept_node.hpp"

namespace gputare {

/// The settings that one keeper has changed. The order is: read, journal, change; restore, unlink.
class Changes {
 public:
  explicit Changes(const KeptNode& node) : node_(node) {}

  /// All GPUs or none: after a failure, `restore` reports what could not be undone. `route` decides the
  /// setter. A standing lock is handed over to the journal, and `restore` leaves it alone.
  ChangeResult<Locked> lock(const Lock& request, Route route, const Screen& screen = {},
                            bool outlives_job = false);

  /// Each of its GPUs has a standing lock of the asker's, with these settings.
  [[nodiscard]] bool stands_already(const Lock& request) const;

  /// What fails stays in the journal, and is reported again by each later call.
  Result<> restore();

  [[nodiscard]] bool holds_settings() const { return !changes_.empty(); }
  /// That of the latest lock's entries.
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
  std::string lock_id_;
  std::vector<ChangedGpu> changes_;
  Result<> restored_;
};

}  // namespace gputare
