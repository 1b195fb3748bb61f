#pragma once

#include <span>
#include <string>
#include <vector>

#include "record/model/event.hpp"

namespace gputare {

/// Says whether lines that begin with different sizes stay apart, or become one line with "up to". GPUs that
/// drain together are never read at the same size.
enum class Sizes { each, largest };

/// What blocks several GPUs alike becomes one line, "GPUs 0-7: ...". A lone GPU keeps its PCI address.
std::vector<Blocker> fold_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus,
                                   Sizes sizes = Sizes::each);

/// The folded blockers, printable and indented, with the first few different next steps.
std::string render_blockers(std::span<const Blocker> blockers, std::span<const GpuInfo> gpus);

}  // namespace gputare
