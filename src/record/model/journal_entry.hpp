#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "record/model/lock.hpp"

namespace gputare {

/// Written before a GPU is changed, and removed once it has been put back.
struct JournalEntry {
  static constexpr int current_format = 1;

  int format = current_format;
  std::string gpu;
  /// A reboot undoes every setting, so an entry of another boot is void.
  std::string boot_id;
  std::string run_id;
  int owner_pid = 0;
  /// Who asked for it. Only root's word is taken for that.
  std::optional<unsigned> uid;
  std::optional<std::string> job_id;
  Route route = Route::own;

  Until until = Until::run_ends;
  /// The same in all entries of one lock.
  std::string lock_id;
  Seconds unix_time{0};
  /// Both or neither. The end is on the boot clock, which nobody can set.
  std::optional<Seconds> duration;
  std::optional<Seconds> expires;
  /// Set if it gives way to a waiter once it has been idle for so long.
  std::optional<Seconds> longest_idle;
  /// It is a job's, and nothing on the node will undo it when the job ends.
  bool outlives_job = false;

  std::optional<GpuSettings> requested;
  GpuSettings settings;
  std::vector<std::string> changed_settings;
  SettingsUndo undo;
};

}  // namespace gputare
