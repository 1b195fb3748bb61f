#pragma once

#include <functional>
#include <string_view>

#include "commands/slurm_job/order_handlers.hpp"
#include "session/config/layers.hpp"

namespace gputare {

/// Runs a subcommand as if it had been typed on this node, and gives its exit code.
using RunSubcommand = std::function<int(std::string_view name, const Flags& flags)>;

/// Runs `gputare node-runner BUILD`, which srun starts on each node of a job to act as that node's
/// supervisor. `make_viewer` makes the handler for `RunnerMode::view`.
int serve_as_node_runner(std::string_view build, OptionTable table, const RunSubcommand& run_subcommand,
                         MakeHandler make_viewer);

}  // namespace gputare
