#pragma once

#include <span>
#include <string_view>

#include "base/result.hpp"
#include "node/selection/runtime_devices.hpp"

namespace gputare::selection {

/// What a --gpus list names: whole GPUs or MIG instances, never none, each once, in the list's order.
Result<RuntimeDevices> parse_gpu_list(std::span<const GpuInfo> gpus, std::string_view list);

}  // namespace gputare::selection
