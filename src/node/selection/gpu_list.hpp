#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "node/selection/runtime_devices.hpp"

namespace gputare::selection {

/// Returns the whole GPUs or MIG instances that a --gpus list names, each once, in the list's order. The
/// result is never empty.
Result<RuntimeDevices> parse_gpu_list(std::span<const GpuInfo> gpus, std::string_view list);

}  // namespace gputare::selection
