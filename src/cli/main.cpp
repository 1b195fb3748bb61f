#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "base/os/child_process.hpp"
#include "base/secrets.hpp"
#include "cli/parser.hpp"
#include "commands/load/worker_pool.hpp"
#include "commands/slurm_job/node_runner.hpp"
#include "commands/top/job.hpp"
#include "node/agent/agent.hpp"
#include "node/keeper/keeper.hpp"
#include "node/load/worker.hpp"
#include "output/result.hpp"
#include "output/termination_log.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

// Helpers are started through /proc/self/exe, so ps would call each of them "exe".
void serve_if_helper(const std::string& role) {
  if (role != "agent" && role != "keeper" && role != "worker") return;
  auto link = Link::take_from_standard_input();
  if (!link) return;
  ::prctl(PR_SET_NAME, ("gputare-" + role).c_str());
  // Slurm sends a job's warning signal to all of its processes.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  if (role == "worker") serve_as_worker(std::move(*link));
  role == "agent" ? serve_as_agent(std::move(*link)) : serve_as_keeper(std::move(*link));
}

int execute(const Invocation& invocation) {
  auto outcome = invocation.subcommand->execute(invocation);
  CommandResult result = outcome ? std::move(*outcome) : refuse(invocation, outcome.error());
  // Without operands, the flag's value may have been forgotten, and the word that it took be the benchmark.
  if (invocation.subcommand->takes_flag("termination-log") && !invocation.operands.empty()) {
    const auto file = salvage_options(invocation.flags).termination_log;
    const auto written =
        file ? append_termination_message(*file, invocation.subcommand->name, result) : Result<>{};
    if (!written) result.written.errors.push_back(written.error());
  }
  return emit(result);
}

int run_for_the_supervisor(std::string_view name, const Flags& flags) {
  const Subcommand* const subcommand = find_subcommand(name);
  return subcommand == nullptr ? exit_code::error : execute({subcommand, flags});
}

/// A usage error quotes what was typed.
void mask_quoted_secrets(Error& error, const std::vector<std::string>& arguments) {
  const auto shown = masked(arguments);
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (shown[at] == arguments[at]) continue;
    for (std::string* const text : {&error.what, &error.next_step})
      if (const auto found = text->find(arguments[at]); found != std::string::npos)
        text->replace(found, arguments[at].size(), shown[at]);
  }
}

int dispatch(const std::vector<std::string>& arguments) {
  fill_standard_streams();
  if (arguments.size() == 1) serve_if_helper(arguments.front());
  if (arguments.size() == 2 && arguments.front() == "node-runner")
    return serve_as_node_runner(arguments.back(), option_table(), run_for_the_supervisor, top::make_viewer);
  if (arguments == std::vector<std::string>{"load", "--serve"}) {
    if (auto link = Link::take_from_standard_input()) return serve_loads(std::move(*link));
  }
  auto [invocation, answer, error] = parse_arguments(arguments);
  if (answer) return emit({.text = *answer});
  if (!error) return execute(invocation);
  mask_quoted_secrets(*error, arguments);
  return emit(refuse(invocation, *error));
}

}  // namespace
}  // namespace gputare

int main(int argc, char** argv) {
  std::vector<std::string> arguments{argv + (argc > 0 ? 1 : 0), argv + argc};
  // A link named dcgmproftester12, say, lets scripts stay as they are.
  if (argc > 0 && gputare::Path{argv[0]}.filename().native().starts_with("dcgmproftester"))
    arguments.emplace(arguments.begin(), "validate");
  return gputare::dispatch(arguments);
}
