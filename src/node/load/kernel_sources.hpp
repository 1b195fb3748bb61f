#pragma once

#include <string_view>

namespace gputare::load {

/// The text of a file in load/kernels, with its includes expanded. cmake/EmbedKernels.cmake defines it.
const char* kernel_source(std::string_view file);

}  // namespace gputare::load
