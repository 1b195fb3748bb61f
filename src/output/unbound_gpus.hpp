#pragma once

#include <vector>

#include "record/model/event.hpp"

namespace gputare {

/// A warning for each GPU that is on the PCI bus with no driver, and so in none of gputare's lists. If the
/// host lacks a vendor's driver altogether, its GPUs are taken to be off by choice and get no warning, unless
/// the host has no other GPU.
std::vector<Error> unbound_gpu_warnings(const Hello& hello);

}  // namespace gputare
