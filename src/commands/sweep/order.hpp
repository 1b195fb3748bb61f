#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace gputare::sweep {

/// The points to visit, numbered in order of their settings; each is in every round once. Rounds come in
/// pairs, a random order and its mirror image, so that every point's runs have the same mean place and a
/// steady drift adds the same to each. Within a round, too, the settings neither rise nor fall.
std::vector<std::size_t> visiting_order(std::size_t points, int rounds, std::uint64_t seed);

}  // namespace gputare::sweep
