#pragma once

#include "driver/nvidia/gpu.hpp"
#include "model/health.hpp"

namespace gputare::nvidia {

GpuHealth read_health(Gpu& gpu);

/// `kind` is `nvml::corrected` or `nvml::uncorrected`.
Reading<Count> read_ecc_errors(Gpu& gpu, unsigned kind);

}  // namespace gputare::nvidia
