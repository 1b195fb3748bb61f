#include "node/keeper/daemon.hpp"

#include <fmt/format.h>

#include <array>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "commands/subcommand.hpp"
#include "node/keeper/probe.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {
namespace {

Result<> apply_allowed_settings(Options& options, Text text) {
  options.daemon.allowed.clear();
  for (const auto name : split(text, ','))
    if (auto added = append(options.daemon.allowed, parse_choice<SettingKind>(name, "a setting")); !added)
      return added;
  return {};
}

Result<> apply_longest_idle(Options& options, Text text) {
  return parse_duration(text).map([&](Seconds longest) {
    options.daemon.holds.longest_idle = longest > 0s ? std::optional{longest} : std::nullopt;
  });
}

std::vector<Option> daemon_flags() {
  // clang-format off
  return {
    {"group", "GROUP", "The daemon", "Who may use it, by name or number (default: gputare)",
     [](Options& o, Text t) { return store(o.daemon.group, parse_text(t)); }},
    {"allow", "LIST", "The daemon", "Which of lock-clocks, lock-memory-clocks, power-limit and vboost users may set (default: all)",
     apply_allowed_settings},
    {"min-clock", "MHZ", "The daemon", "Lowest clock that users may set (default: the GPU's)",
     [](Options& o, Text t) { return store(o.daemon.clock.least, parse_clock(t)); }},
    {"max-clock", "MHZ", "The daemon", "Highest clock that users may set (default: the GPU's)",
     [](Options& o, Text t) { return store(o.daemon.clock.most, parse_clock(t)); }},
    {"min-memory-clock", "MHZ", "The daemon", "Lowest memory clock that users may set (default: the GPU's)",
     [](Options& o, Text t) { return store(o.daemon.memory_clock.least, parse_clock(t)); }},
    {"max-memory-clock", "MHZ", "The daemon", "Highest memory clock that users may set (default: the GPU's)",
     [](Options& o, Text t) { return store(o.daemon.memory_clock.most, parse_clock(t)); }},
    {"min-power-limit", "WATTS", "The daemon", "Lowest power limit that users may set (default: the GPU's)",
     [](Options& o, Text t) { return store(o.daemon.power_limit.least, parse_power(t)); }},
    {"max-power-limit", "WATTS", "The daemon", "Highest power limit that users may set (default: the one that the GPU has)",
     [](Options& o, Text t) { return store(o.daemon.power_limit.most, parse_power(t)); }},
    {"max-lock-time", "DURATION", "The daemon", "Longest hold on a GPU, by a lock or by a run (default: none)",
     [](Options& o, Text t) { return store(o.daemon.holds.longest, parse_at_least(t, 100ms)); }},
    {"max-idle-time", "DURATION", "The daemon", "How long a hold may go unused before it gives way to a waiter; 0 for ever (default: 1h)",
     apply_longest_idle},
    {"max-connections", "N", "The daemon", "Most connections of one user at a time (default: 32)",
     [](Options& o, Text t) { return store(o.daemon.connections_per_user, parse_count(t, 1, 1024)); }},
    {"idle-timeout", "DURATION", "The daemon", "How long a client may take to make its request (default: 10s)",
     [](Options& o, Text t) { return store(o.daemon.idle_timeout, parse_at_least(t, 100ms)); }},
    // It counts only where it is typed, since in a config file it would keep the daemon from starting.
    {"probe", "", "The daemon", "Do not serve, but exit 0 if a daemon answers, as a liveness probe",
     [](Options& /*o*/, Text t) { return parse_toggle(t).map([](bool /*on*/) {}); }, Option::Kind::toggle},
  };
  // clang-format on
}

template <class T>
Result<> check_order(const Bounds<T>& bounds, std::string_view name) {
  if (!bounds.least || !bounds.most || *bounds.least <= *bounds.most) return {};
  return fail(fmt::format("min-{0} is above max-{0}", name), "swap them");
}

Result<CommandResult> run_daemon(const Invocation& invocation) {
  const auto options = resolve_options(invocation.flags);
  if (!options) return fail(options.error());
  if (const auto probe = invocation.flag("probe"); probe && parse_toggle(*probe).value_or(false))
    return probe_daemon(options->socket, options->driver_timeout)
        .map([] { return CommandResult{}; })
        .or_else(
            [](const Error& cause) -> Result<CommandResult> { return failed_to("reach the daemon", cause); });
  DaemonRules rules = options->daemon;
  rules.harmless = options->policy.ignore;
  for (const auto& sound :
       {check_order(rules.clock, "clock"), check_order(rules.memory_clock, "memory-clock"),
        check_order(rules.power_limit, "power-limit")})
    if (!sound) return fail(sound.error());

  return fail(serve_as_daemon(host_setup(*options), rules));
}

}  // namespace

Subcommand daemon_command() {
  return {
      .name = "daemon",
      .purpose =
          "Let users change settings within the administrator's limits, and give containers the host's view",
      .example = "sudo gputare daemon --group gpu-users --max-power-limit 600",
      .shared_flags = {flag_set::driver, "ignore"},
      .own_flags = daemon_flags(),
      .execute = run_daemon};
}

}  // namespace gputare
