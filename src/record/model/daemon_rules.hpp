#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/time.hpp"
#include "base/units.hpp"
#include "record/model/hold.hpp"
#include "record/model/policy.hpp"

namespace gputare {

constexpr const char* usual_daemon_socket = "/run/gputare/daemon.sock";

enum class SettingKind { clock, memory_clock, power_limit, vboost };

constexpr auto names(SettingKind /*tag*/) {
  return std::to_array<Named<SettingKind>>({{SettingKind::clock, "lock-clocks"},
                                            {SettingKind::memory_clock, "lock-memory-clocks"},
                                            {SettingKind::power_limit, "power-limit"},
                                            {SettingKind::vboost, "vboost"}});
}

template <class T>
struct Bounds {
  std::optional<T> least;
  std::optional<T> most;
};

/// What a site lets users do through `gputare daemon`.
struct DaemonRules {
  /// The name or number of the group that may use the daemon. By default it is the group `gputare`, if there
  /// is one.
  std::optional<std::string> group;
  std::vector<SettingKind> allowed{SettingKind::clock, SettingKind::memory_clock, SettingKind::power_limit,
                                   SettingKind::vboost};
  Bounds<Megahertz> clock;
  Bounds<Megahertz> memory_clock;
  Bounds<Watts> power_limit;
  /// These limits bind every command, also on a node that has no daemon.
  HoldLimits holds{.longest_idle = 1h};
  /// The processes that containers are told to ignore, since they get no names to go by.
  std::vector<ProcessPattern> harmless;
  int connections_per_user = 32;
  Seconds idle_timeout = 10s;
};

}  // namespace gputare
