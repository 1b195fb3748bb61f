#pragma once

#include <vector>

#include "record/model/event.hpp"

namespace gputare {

/// A warning for each GPU that is on the PCI bus with no driver, and so in none of our lists. A vendor whose
/// driver the host lacks altogether is left out, unless that leaves no GPU at all: its GPUs are off by
/// choice.
std::vector<Error> unbound_gpu_warnings(const Hello& hello);

}  // namespace gputare
