#pragma once

#include <vector>

#include "node/driver/nvidia/gpu.hpp"
#include "record/model/gpu.hpp"

namespace gputare::nvidia {

inline constexpr const char* persistence_setting = "persistence-mode";

/// Returns the settings that can be read now. Locked clocks are not among them: NVML has no getter.
std::vector<Setting> read_settings(Gpu& gpu);

}  // namespace gputare::nvidia
