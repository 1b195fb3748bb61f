#include <array>

#include "cli/commands.hpp"
#include "model/outcome.hpp"
#include "report/node_json.hpp"
#include "run/console.hpp"

namespace gputare {
namespace {

constexpr std::array table{
    Subcommand{"run", command::run,
               "Wait for the GPUs, lock their clocks, run COMMAND, restore, and judge the run",
               "-- COMMAND...", "gputare run --gpus 0 --lock-clocks 1410 -- ./bench_gemm --size 8192",
               cli::run, cli::refuse_run},
    Subcommand{"wait", command::wait, "Wait until the GPUs are empty and idle", "",
               "gputare wait --timeout 10m && ./bench_gemm", cli::wait, cli::refuse_wait},
    Subcommand{"status", command::status, "Show the GPUs and their state", "", "gputare status --json",
               cli::status, cli::refuse},
    Subcommand{"who", command::who, "Show which processes hold each GPU", "", "gputare who --gpus 0-3",
               cli::who, cli::refuse},
    Subcommand{"report", command::report, "Judge records again (default: the newest in ./gputare-runs)",
               "[RECORD...]", "gputare report --rule power-capped=contaminated", cli::report, cli::refuse},
    Subcommand{"restore", command::restore, "Put back the clocks that a killed run left locked", "",
               "sudo gputare restore", cli::restore, cli::refuse},
};

}  // namespace

std::span<const Subcommand> subcommands() { return table; }

int cli::refuse(const Invocation& invocation, const Error& error) {
  tell(error);
  if (invocation.flag("json")) print(error_json(error));
  return exit_code::error;
}

}  // namespace gputare
