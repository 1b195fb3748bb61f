#pragma once

#include <string>

#include "base/time.hpp"
#include "model/lock.hpp"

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
  Seconds unix_time{0};
  GpuSettings settings;
  SettingsUndo undo;
};

}  // namespace gputare
