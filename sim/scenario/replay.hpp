// A scenario's keys for playing a real log back through the simulated driver.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/model/node.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/smi_log.hpp"

namespace gputare::sim {

/// Empty if the scenario replays nothing, or if `keys` now has a mistake.
std::vector<TimedRow> read_replay(Keys& keys);

/// As `gpus` would name them: one GPU for each of the log's, of the slowest model that reaches its clocks.
std::string gpus_for(std::span<const TimedRow> rows);

/// Gives each GPU its first row, and so the readings and the power limit of its log.
Result<> prepare_replay(Node& node, std::span<const TimedRow> rows);

}  // namespace gputare::sim
