#include "commands/health/check.hpp"

#include <csignal>

#include "cli/commands.hpp"
#include "output/console.hpp"

namespace gputare::cli {
namespace {

// The exit status is the state, also where nobody reads the text.
int give_state(const health::Answer& answer) {
  std::signal(SIGPIPE, SIG_IGN);
  print(answer.text);
  return answer.exit_code;
}

}  // namespace

int check(const Invocation& invocation) {
  const Time start = BootClock::now();
  const auto options = resolve_options(invocation.flags);
  return options ? give_state(health::check_node(*options, start))
                 : refuse_check(invocation, options.error());
}

int refuse_check(const Invocation& invocation, const Error& error) {
  return give_state(health::refuse_check(error, invocation.flag("json").has_value()));
}

}  // namespace gputare::cli
