#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "base/units.hpp"
#include "record/model/gpu.hpp"

// A lock is any set of settings that gputare has made on a GPU, and will put back.

namespace gputare {

enum class NamedClock { base, max };

constexpr auto names(NamedClock /*tag*/) {
  return std::to_array<Named<NamedClock>>({{NamedClock::base, "base"}, {NamedClock::max, "max"}});
}

/// Settings as they are asked for, or as they were made. What is not set is left alone.
struct GpuSettings {
  /// In settings that have been made, this is set for a named clock too, where the driver tells its number.
  std::optional<Megahertz> clock;
  std::optional<NamedClock> named_clock;
  std::optional<Megahertz> memory_clock;
  std::optional<Watts> power_limit;
  std::optional<int> vboost;

  bool operator==(const GpuSettings&) const = default;
  [[nodiscard]] bool locks_clock() const { return clock || named_clock; }
  [[nodiscard]] bool any() const { return *this != GpuSettings{}; }
};

/// "1410 MHz, memory 1593 MHz, 300 W, vboost 1".
std::string to_text(const GpuSettings& settings);

/// The values that a GPU had before. They are typed, never commands or paths.
struct SettingsUndo {
  // AMD's clock controls.
  std::optional<std::string> performance_level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;

  /// NVIDIA has no getter for a locked clock, so this is set only where the idle GPU showed one.
  std::optional<Megahertz> locked_clock;
  std::optional<Watts> power_limit;
  std::optional<int> vboost;
  /// We turned persistence mode on.
  bool persistence_was_off = false;
};

/// What is known of a clock lock that somebody else had made, and that a restore would erase.
enum class EarlierLock {
  none,      // the driver or the site's baseline tells what the clocks go back to
  unseen,    // the GPU idles as a free one does, but a lock that is only a ceiling looks the same
  possible,  // the GPU's readings fit a lock, and do not prove one
  shown,     // the GPU idles on a clock that only a lock explains
};

constexpr auto names(EarlierLock /*tag*/) {
  return std::to_array<Named<EarlierLock>>({{EarlierLock::none, "none"},
                                            {EarlierLock::unseen, "unseen"},
                                            {EarlierLock::possible, "possible"},
                                            {EarlierLock::shown, "shown"}});
}

/// Settings that have been checked against a GPU and not yet made.
struct SettingsPlan {
  /// The supported values nearest to those asked for.
  GpuSettings settings;
  SettingsUndo undo;
  /// The names of the `Setting`s that the plan changes, so that those changes are not taken for someone
  /// else's.
  std::vector<std::string> changed_settings;
  /// The command that undoes the settings by hand.
  std::string mend;
  EarlierLock earlier_lock = EarlierLock::none;
};

/// How a keeper comes by the privilege to change settings.
enum class Route { own, daemon, sudo };

constexpr auto names(Route /*tag*/) {
  return std::to_array<Named<Route>>({{Route::own, "own"}, {Route::daemon, "daemon"}, {Route::sudo, "sudo"}});
}

/// What a lock lasts until.
enum class Until {
  run_ends,  // its keeper's link closes
  job_ends,  // or `restore`
  restore,
};

constexpr auto names(Until /*tag*/) {
  return std::to_array<Named<Until>>(
      {{Until::run_ends, "run-ends"}, {Until::job_ends, "job-ends"}, {Until::restore, "restore"}});
}

/// A lock that a run is judged against.
struct AppliedLock {
  std::string gpu;
  GpuSettings requested;
  GpuSettings settings;
  std::vector<std::string> changed_settings;
  /// The command that undoes the lock by hand. It is empty for an adopted lock.
  std::string mend;
  /// The lock was there before the run, and stays after it.
  bool adopted = false;
  EarlierLock earlier_lock = EarlierLock::none;
  /// The clock of an earlier lock that was shown, and so will be put back.
  std::optional<Megahertz> earlier_clock;
};

/// A journal entry, as anybody on the node may see it.
struct SeenLock {
  /// Stands for the owner where the daemon does not tell a container who that is. No user can have it.
  static constexpr unsigned anonymous_uid = ~0U;

  std::string gpu;
  Until until = Until::run_ends;
  /// The lock is due to be undone, since its run has died, its job has ended, its time is up, or its entry is
  /// corrupt.
  bool abandoned = false;

  /// Under sudo or through the daemon, the user who asked.
  unsigned uid = 0;
  std::string user;
  int pid = 0;
  std::string run_id;
  std::optional<std::string> job_id;
  /// Nothing on the node will undo the lock when its job ends.
  bool outlives_job = false;
  /// Both of these are Unix times.
  std::optional<Seconds> since;
  std::optional<Seconds> expires;

  /// Both are empty if the entry is corrupt.
  GpuSettings requested;
  GpuSettings settings;
  std::vector<std::string> changed_settings;
};

/// An entry is written before a GPU is changed, and removed once the GPU has been put back.
struct JournalEntry {
  static constexpr int current_format = 1;

  int format = current_format;
  std::string gpu;
  /// A reboot undoes every setting, so an entry of another boot is void.
  std::string boot_id;
  std::string run_id;
  int owner_pid = 0;
  /// The user who asked for the lock. This is trusted only in an entry that root wrote.
  std::optional<unsigned> uid;
  std::optional<std::string> job_id;
  Route route = Route::own;

  Until until = Until::run_ends;
  /// This is the same in all entries of one lock.
  std::string lock_id;
  Seconds unix_time{0};
  /// Either both of these are set or neither is. The end is on the boot clock, which nobody can set.
  std::optional<Seconds> duration;
  std::optional<Seconds> expires;
  /// This is set if the lock gives way to a waiter once it has been idle for so long.
  std::optional<Seconds> longest_idle;
  /// The lock belongs to a job, and nothing on the node will undo it when the job ends.
  bool outlives_job = false;

  std::optional<GpuSettings> requested;
  GpuSettings settings;
  std::vector<std::string> changed_settings;
  SettingsUndo undo;
};

}  // namespace gputare
