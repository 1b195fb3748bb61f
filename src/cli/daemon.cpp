#include "node/keeper/daemon/daemon.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "session/client/supervisor.hpp"

namespace gputare::cli {
namespace {

template <class T>
Result<> check_order(const Bounds<T>& bounds, std::string_view name) {
  if (!bounds.least || !bounds.most || *bounds.least <= *bounds.most) return {};
  return fail(fmt::format("min-{0} is above max-{0}", name), "swap them");
}

}  // namespace

int daemon(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return refuse(invocation, options.error());
  const DaemonRules& rules = options->daemon;
  for (const auto& sound :
       {check_order(rules.clock, "clock"), check_order(rules.memory_clock, "memory-clock"),
        check_order(rules.power_limit, "power-limit")})
    if (!sound) return refuse(invocation, sound.error());

  return refuse(invocation, serve_as_daemon(host_setup(*options), rules));
}

}  // namespace gputare::cli
