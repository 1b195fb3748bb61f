#include "commands/slurm_job/node_runner.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <utility>

#include "commands/slurm_job/order_handlers.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "commands/slurm_job/srun_step.hpp"
#include "commands/slurm_job/supervisor_link.hpp"
#include "node/process/host.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"
#include "session/client/supervisor.hpp"
#include "session/lock/run_lock.hpp"

namespace gputare {
namespace {

class NodeRunner {
 public:
  explicit NodeRunner(RunnerConfig config) : config_(std::move(config)) {
    connection_.send(Greeting{::getpid()});
  }

  void serve(OptionTable table, const RunSubcommand& run_subcommand, MakeHandler make_viewer) {
    const Flags flags = flags_for_a_node(table, config_.typed);
    if (config_.mode == RunnerMode::command)
      connection_.send(Answer{.output = connection_.take_output(run_subcommand(config_.subcommand, flags))});

    const auto options = resolve_options(flags);
    const Options usable = options.value_or(Options{});
    Supervisor supervisor{usable};
    const auto subscriptions = listen_through(supervisor);
    if (config_.mode == RunnerMode::mend)
      connection_.send(
          Answer{.error = options ? error_of(RunLock{supervisor, usable, config_.header.run_id}.release())
                                  : options.error()});
    if (config_.mode == RunnerMode::view && !options) connection_.send(Answer{.error = options.error()});
    const MakeHandler make = config_.mode == RunnerMode::view ? make_viewer : make_handler;
    follow_orders(supervisor, *(options ? make(supervisor, usable, config_, connection_)
                                        : make_refusal(options.error())));
    if (const auto signal = supervisor.interruption(); signal && !connection_.is_called_off())
      connection_.send(Farewell{"gputare was ended there by " + describe_signal(*signal)});
    connection_.finish();
    remove_copy();
  }

 private:
  std::array<Subscription, 3> listen_through(Supervisor& supervisor) {
    // A job's warning signals go to all of its steps. Only the signal that ends the job is meant for gputare.
    const auto is_for_the_job = [](const Signal& signal) { return signal.number != SIGTERM; };
    return {supervisor.on_signal(is_for_the_job),
            supervisor.also_wait_for([this] { return connection_.interests(); }),
            supervisor.on_wake([this](Seconds /*waited*/) { service_connection(); })};
  }

  void service_connection() {
    connection_.service();
    if (config_.mode == RunnerMode::run) connection_.pass_on_messages();
    if (connection_.has_heard()) remove_copy();
    // The signal ends a wait at the gate, as it would in a local run.
    if (connection_.is_called_off() && !std::exchange(interrupted_, true)) ::raise(SIGTERM);
  }

  void follow_orders(Supervisor& supervisor, OrderHandler& handler) {
    while (true) {
      if (const auto order = connection_.take_order()) {
        Answer answer = handler.obey(*order);
        answer.id = order->id;
        connection_.pass_on_messages();
        if (answer.id != 0) connection_.send(answer);
      } else if (connection_.closed() || (supervisor.interruption() && !connection_.is_called_off())) {
        break;
      } else {
        supervisor.poll(handler.deadline());
        handler.on_tick();
      }
    }
    handler.end();
    connection_.pass_on_messages();
  }

  void remove_copy() {
    if (const auto copy = std::exchange(config_.copy, std::nullopt)) ::unlink(copy->c_str());
  }

  RunnerConfig config_;
  SupervisorLink connection_{node_name()};
  bool interrupted_ = false;
};

}  // namespace

int serve_as_node_runner(std::string_view build, OptionTable table, const RunSubcommand& run_subcommand,
                         MakeHandler make_viewer) {
  auto config = build == build_name()
                    ? decode_runner_config(environment_variable(runner_config_variable).value_or(""))
                    : std::nullopt;
  if (!config) {
    print_message(
        Error{fmt::format("this is build {}, and no gputare of that build has started it", build_name())});
    return exit_code::error;
  }
  ::unsetenv(runner_config_variable);
  ::prctl(PR_SET_NAME, "gputare-runner");
  for (const int signal : {SIGUSR1, SIGUSR2, SIGPIPE}) std::signal(signal, SIG_IGN);
  NodeRunner{std::move(*config)}.serve(table, run_subcommand, make_viewer);
  return exit_code::ok;
}

}  // namespace gputare
