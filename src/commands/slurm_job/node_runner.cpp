#include "commands/slurm_job/node_runner.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "commands/slurm_job/connection.hpp"
#include "commands/slurm_job/handlers.hpp"
#include "commands/slurm_job/step.hpp"
#include "node/process/host.hpp"
#include "output/console.hpp"
#include "record/model/outcome.hpp"
#include "session/lock/run_lock.hpp"

namespace gputare {
namespace {

class Deputy {
 public:
  explicit Deputy(Brief brief) : brief_(std::move(brief)) { uplink_.send(Greeting{::getpid()}); }

  void serve(const RunSubcommand& run_subcommand) {
    const Flags flags = flags_for_a_node(brief_.typed);
    if (brief_.mission == Mission::command)
      uplink_.send(Answer{.output = uplink_.take_output(run_subcommand(brief_.subcommand, flags))});

    const auto options = resolve_options(flags);
    const Options usable = options.value_or(Options{});
    Lead lead{usable};
    listen_through(lead);
    if (brief_.mission == Mission::mend)
      uplink_.send(Answer{.error = options ? error_of(RunLock{lead, usable, brief_.header.run_id}.release())
                                           : options.error()});
    follow_orders(lead, *(options ? choose_duty(lead, usable) : refuse_duty(options.error())));
    if (const auto signal = lead.interruption(); signal && !uplink_.is_called_off())
      uplink_.send(Farewell{"gputare was ended there by " + describe_signal(*signal)});
    uplink_.finish();
    remove_copy();
  }

 private:
  std::unique_ptr<Duty> choose_duty(Lead& lead, const Options& options) {
    if (brief_.mission == Mission::run) return run_duty(lead, options, brief_, uplink_);
    if (brief_.mission == Mission::lock) return lock_duty(lead, options, uplink_);
    return refuse_duty({"its work is done"});
  }

  void listen_through(Lead& lead) {
    // A job's warning signals go to all of its steps. Only the one that ends the job is meant for us.
    lead.on_signal = [](const Signal& signal) { return signal.number != SIGTERM; };
    lead.also_wait_for = [this] { return uplink_.interests(); };
    lead.on_wake = [this](Seconds /*waited*/) {
      uplink_.service();
      if (brief_.mission == Mission::run) uplink_.pass_on_messages();
      if (uplink_.has_heard()) remove_copy();
      // It ends a wait at the gate, as it would in a local run.
      if (uplink_.is_called_off() && !std::exchange(interrupted_, true)) ::raise(SIGTERM);
    };
  }

  void follow_orders(Lead& lead, Duty& duty) {
    while (true) {
      if (const auto order = uplink_.take_order()) {
        Answer answer = duty.obey(*order);
        answer.id = order->id;
        uplink_.pass_on_messages();
        uplink_.send(answer);
      } else if (uplink_.closed() || (lead.interruption() && !uplink_.is_called_off())) {
        break;
      } else {
        lead.pump(after(BootClock::now(), 1s));
        duty.tend();
      }
    }
    duty.end();
    uplink_.pass_on_messages();
  }

  void remove_copy() {
    if (const auto copy = std::exchange(brief_.copy, std::nullopt)) ::unlink(copy->c_str());
  }

  Brief brief_;
  Uplink uplink_{node_name()};
  bool interrupted_ = false;
};

}  // namespace

int serve_as_deputy(std::string_view build, const RunSubcommand& run_subcommand) {
  auto brief =
      build == build_name() ? decode_brief(environment_variable(brief_variable).value_or("")) : std::nullopt;
  if (!brief) {
    tell(Error{fmt::format("this is build {}, and no lead of that build has started it", build_name())});
    return exit_code::error;
  }
  ::unsetenv(brief_variable);
  ::prctl(PR_SET_NAME, "gputare-deputy");
  for (const int signal : {SIGUSR1, SIGUSR2, SIGPIPE}) std::signal(signal, SIG_IGN);
  Deputy{std::move(*brief)}.serve(run_subcommand);
  return exit_code::ok;
}

}  // namespace gputare
