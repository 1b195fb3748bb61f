#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/event.hpp"

// What lead, agent and keeper say to each other. Requests go down; events, replies and heartbeats come up.
// Both ends are the same binary, so unlike a record this may change freely.

namespace gputare {

/// The first request to an agent or a keeper. The agent answers with `Hello`.
struct Open {
  static constexpr std::string_view tag = "open";

  std::string sysfs;
  /// Set if the user gave one, which is then taken to be the host's.
  std::optional<std::string> procfs;
  std::string state_dir;
  /// How long one driver call may take.
  Seconds driver_timeout{0};
  /// The same while the GPUs are opened. A short wait for the gate cuts it short.
  Seconds open_timeout{0};
  int lead_pid = 0;
};

/// Replaces the last watch. The reply comes when each of `gpus` has had a full look.
struct Watch {
  static constexpr std::string_view tag = "watch";

  std::vector<std::string> gpus;
  /// Looked at now and then, to tell a waiting user where there is room.
  std::vector<std::string> bystanders;
  Seconds interval{0};
  Seconds list_interval{0};
  /// For the gate: list the processes at every tick while one may be about to leave.
  bool awaits_departures = false;
};

/// All of them or none. Answered with `Locked`.
struct LockClocks {
  static constexpr std::string_view tag = "lock";

  std::vector<std::string> gpus;
  Megahertz clock{0};
  std::string run_id;
};

/// Puts back what this keeper changed. Answered with `Released`, unless the keeper has gone.
struct Release {
  static constexpr std::string_view tag = "release";
};

/// Puts back what dead owners left on these GPUs.
struct Recover {
  static constexpr std::string_view tag = "recover";

  std::vector<std::string> gpus;
};

struct Request {
  using Body = std::variant<Open, Watch, LockClocks, Release, Recover>;

  /// Nobody waits for the reply to request 0.
  int id = 0;
  Body body;
};

struct Reply {
  int id = 0;
  std::optional<Error> error;
};

struct SlowCall {
  std::string gpu;
  std::string call;
  Seconds age{0};
};

/// A process with a thread stuck in the kernel gives no EOF even when killed, so this is the sign of life.
struct Heartbeat {
  std::vector<SlowCall> slow_calls;
};

/// An agent's last words.
struct Crashed {
  std::string call;
};

using Message = std::variant<Event, Reply, Heartbeat, Crashed>;

/// "CALL has not returned after 10.0 s", and what to do about it.
Error hung_call_error(std::string_view call, Seconds age);

}  // namespace gputare
