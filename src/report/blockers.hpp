#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/event.hpp"

namespace gputare {

/// What blocks several GPUs alike becomes one line, "GPUs 0-7: ...". A lone GPU keeps its PCI address.
std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus);

/// Those lines, printable and indented, with the first few different next steps.
std::string render_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus);

}  // namespace gputare
