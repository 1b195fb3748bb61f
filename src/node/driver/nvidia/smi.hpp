#pragma once

#include <span>
#include <string>

#include "node/driver/nvidia/settings.hpp"

namespace gputare::nvidia {

// nvidia-smi is the only way to set vboost. It also makes every other setting for a user whom sudo allows to
// run it.

/// Makes a change with nvidia-smi. With `Setter::sudo` it runs under `sudo -n`.
SetterResult<> change_by_smi(const SettingChange& change, const std::string& uuid, Setter setter);

struct Slider {
  int value;
  int highest;
};

/// Reading vboost starts a process, so it is not among the settings that are polled.
SetterResult<Slider> read_vboost(const std::string& uuid);

/// Checks that sudo allows these changes without a password, and makes none of them. A password that sudo
/// remembers does not count, since it expires before the undo.
ChangeResult<> prove_sudo_allows(std::span<const SettingChange> changes, const std::string& uuid);

}  // namespace gputare::nvidia
