#pragma once

#include <span>
#include <string>

#include "output/places.hpp"
#include "output/style.hpp"
#include "record/model/summary.hpp"

// These two say what kept a run from starting, or from restoring its settings. What several nodes say alike
// is printed once, and after a few lines the remaining nodes are only named.

namespace gputare {

std::string render_run_blockers(std::span<const Blocker> blockers, const Places& places);
std::string render_restore_errors(const Summary& summary, const Style& style);

}  // namespace gputare
