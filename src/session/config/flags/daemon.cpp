#include "session/config/flags/daemon.hpp"

#include <array>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "session/config/values.hpp"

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

// clang-format off
constexpr std::array daemon_table{
    Option{"group", "GROUP", "The daemon", "Who may use it, by name or number (default: gputare)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.group, parse_text(t)); }},
    Option{"allow", "LIST", "The daemon", "Which of lock-clocks, lock-memory-clocks, power-limit and vboost users may set (default: all)",
           command::daemon, apply_allowed_settings},
    Option{"min-clock", "MHZ", "The daemon", "Lowest clock that users may set (default: the GPU's)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.clock.least, parse_clock(t)); }},
    Option{"max-clock", "MHZ", "The daemon", "Highest clock that users may set (default: the GPU's)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.clock.most, parse_clock(t)); }},
    Option{"min-memory-clock", "MHZ", "The daemon", "Lowest memory clock that users may set (default: the GPU's)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.memory_clock.least, parse_clock(t)); }},
    Option{"max-memory-clock", "MHZ", "The daemon", "Highest memory clock that users may set (default: the GPU's)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.memory_clock.most, parse_clock(t)); }},
    Option{"min-power-limit", "WATTS", "The daemon", "Lowest power limit that users may set (default: the GPU's)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.power_limit.least, parse_power(t)); }},
    Option{"max-power-limit", "WATTS", "The daemon", "Highest power limit that users may set (default: the one that the GPU has)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.power_limit.most, parse_power(t)); }},
    Option{"max-lock-time", "DURATION", "The daemon", "Longest hold on a GPU, by a lock or by a run (default: none)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.holds.longest, parse_at_least(t, 100ms)); }},
    Option{"max-idle-time", "DURATION", "The daemon", "How long a hold may go unused before it gives way to a waiter; 0 for ever (default: 1h)",
           command::daemon, apply_longest_idle},
    Option{"max-connections", "N", "The daemon", "Most connections of one user at a time (default: 32)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.connections_per_user, parse_count(t, 1, 1024)); }},
    Option{"idle-timeout", "DURATION", "The daemon", "How long a client may take to make its request (default: 10s)",
           command::daemon, [](Options& o, Text t) { return store(o.daemon.idle_timeout, parse_at_least(t, 100ms)); }},
};
// clang-format on

}  // namespace

std::span<const Option> daemon_flags() { return daemon_table; }

}  // namespace gputare
