#pragma once

#include <string>
#include <string_view>

#include "base/reading.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

/// What a code other than success means for a reading.
Missing why_missing(nvml::Return code);

/// "nvmlInit_v2 returned 18 (version mismatch)".
std::string describe_failure(std::string_view call, nvml::Return code);

}  // namespace gputare::nvidia
