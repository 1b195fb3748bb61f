#pragma once

#include <span>
#include <string>

#include "output/style.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare {

/// The table of `gputare who`, and a line for each job in it. A column that would be empty is left out.
std::string render_holders(std::span<const GpuState> gpus, const Style& style);

}  // namespace gputare
