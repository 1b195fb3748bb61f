#pragma once

#include <optional>

#include "node/driver/nvidia/gpu.hpp"
#include "record/model/health.hpp"

namespace gputare::nvidia {

/// Software starts to slow a GPU at its highest operating temperature, and the hardware a little above that.
std::optional<Celsius> read_temperature_limit(Gpu& gpu);
GpuHealth read_health(Gpu& gpu);

/// `kind` is `nvml::corrected` or `nvml::uncorrected`.
Reading<Count> read_ecc_errors(Gpu& gpu, unsigned kind);

}  // namespace gputare::nvidia
