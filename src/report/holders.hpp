#pragma once

#include <span>
#include <string>

#include "model/gpu_state.hpp"
#include "report/style.hpp"

namespace gputare {

/// The table of `gputare who`, and a line for each job in it. A column that would be empty is left out.
std::string render_holders(std::span<const GpuState> gpus, const Style& style);

}  // namespace gputare
