#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "commands/experiment/experiment.hpp"
#include "commands/sweep/command.hpp"

namespace gputare::sweep {

/// Runs `command` at each of the settings that `options` list, or searches for the highest clock that it
/// holds. It reports each run on standard error. An error means that nothing was begun.
Result<Experiment> run_sweep(SweepOptions options, const std::vector<std::string>& command);

/// The points to visit, numbered in order of their settings; each is in every round once. Rounds come in
/// pairs, a random order and its mirror image, so that every point's runs have the same mean place and a
/// steady drift adds the same to each. Within a round, too, the settings neither rise nor fall.
std::vector<std::size_t> visiting_order(std::size_t points, int rounds, std::uint64_t seed);

}  // namespace gputare::sweep
