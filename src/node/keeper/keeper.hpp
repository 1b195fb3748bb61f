#pragma once

#include <array>
#include <csignal>

#include "base/os/link.hpp"

namespace gputare {

/// The message of the keeper's `Trouble`, once a lock that it has made through the daemon is no longer held.
inline constexpr const char* daemon_has_gone = "gputare daemon, which held the settings, has gone";

/// These signals are blocked from the start, so that a second TERM cannot cut a restore short.
inline constexpr std::array keepers_ending_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

/// Runs `gputare keeper`, which changes settings on request. It restores them when asked, when the link
/// closes, when the supervisor dies, or when it is told to end. A standing lock's minder is a keeper too.
[[noreturn]] void serve_as_keeper(Link link);

}  // namespace gputare
