#pragma once

#include <span>
#include <string>

#include "node/driver/nvidia/change.hpp"

// nvidia-smi: the only way to vboost, and the way to every setting for a user whom sudo allows it.

namespace gputare::nvidia {

/// With `Setter::sudo`, under `sudo -n`.
SetterResult<> change_by_smi(const Change& change, const std::string& uuid, Setter setter);

struct Slider {
  int value;
  int highest;
};

/// It starts a process, so it is no `Setting`.
SetterResult<Slider> read_vboost(const std::string& uuid);

/// Runs none of them. A password that sudo remembers does not count, since it expires before the undo.
ChangeResult<> prove_sudo_allows(std::span<const Change> changes, const std::string& uuid);

}  // namespace gputare::nvidia
