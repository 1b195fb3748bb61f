#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "sim/cli/commands.hpp"
#include "sim/node/tenant.hpp"

namespace gputare::sim {
namespace {

constexpr std::string_view help = R"(Run a command on a node of simulated GPUs.

Usage: gputare-sim SCENARIO -- COMMAND...      SCENARIO: a built-in name, NxMODEL or a TOML file
       gputare-sim replay:LOG -- COMMAND...    its GPUs show a CSV log of nvidia-smi while work runs
       gputare-sim list                        the built-in scenarios and the GPU models

On a simulated node:
  gputare-sim work [FLAGS]                     a stand-in benchmark
  gputare-sim inject KIND [KEY=VALUE...]       make something happen now: tenant, thermal, lost, end, ...
  gputare-sim state                            the node's truth, as JSON
  nvidia-smi OPTIONS                           the options of NVIDIA's tool that change settings

Flags of work:
  --seconds TIME          how long it takes, alone at the top clock (default: 2, or a replay's length)
  --gpus LIST|all         ordinals among the GPUs that it sees (default: 0)
  --memory SIZE           on each GPU (default: 1GiB)
  --managed SIZE          more memory, which the process list does not show
  --busy SHARE            (default: 100%)
  --burst ON,OFF          work for ON, rest for OFF, and so on: 300ms,200ms
  --rest-clock MHZ        the clock sinks to this between bursts, and takes 20 ms to come back
  --heavy                 draw so much power that the clock sags
  --hold                  stay on the GPU until killed, or until a pipe on standard input closes
  --type TYPE             compute, graphics, both or mps (default: compute)
  --thread                open the driver from a second thread
  --log FILE              append the events that befall it, and what they cost, as JSON Lines

docs/reference/simulator.md has the keys of scenarios and events.

Example: gputare-sim 8xh100 -- gputare run --lock-clocks 1410 -- gputare-sim work
)";

struct Command {
  std::string_view name;
  int (*run)(Words);
};

constexpr auto commands = std::to_array<Command>({
    {"list", list_command},
    {"work", work_command},
    {"inject", inject_command},
    {"state", state_command},
    {"nvidia-smi", smi_command},
});

int dispatch(Words words) {
  if (words.empty()) {
    fmt::print(stderr, "{}", help);
    return exit_error;
  }
  const auto own_end = std::ranges::find(words, std::string_view("--"));
  if (std::any_of(words.begin(), own_end,
                  [](std::string_view word) { return word == "--help" || word == "-h"; })) {
    fmt::print("{}", help);
    return 0;
  }
  const std::string_view first = words.front();
  if (first == "--version") {
    fmt::print("gputare-sim {}\n", GPUTARE_SIM_VERSION);
    return 0;
  }
  const auto command = std::ranges::find(commands, first, &Command::name);
  return command != commands.end() ? command->run(words) : launch_command(words);
}

}  // namespace

int report(const Error& error, int status) {
  std::string text = fmt::format("gputare-sim: {}\n", error.what);
  if (!error.next_step.empty()) text += fmt::format("  next: {}\n", error.next_step);
  static_cast<void>(write_all(STDERR_FILENO, text));
  return status;
}

}  // namespace gputare::sim

int main(int argc, char** argv) {
  using namespace gputare::sim;
  if (is_tenant_process()) return be_tenant(argv[0]);
  return dispatch(Words(argv, static_cast<std::size_t>(argc)).subspan(1));
}
