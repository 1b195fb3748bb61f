#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "record/model/event.hpp"

// What supervisor, agent and keeper say to each other. Requests go down; events, replies and heartbeats come
// up. Both ends are the same binary, so unlike a record this may change freely.

namespace gputare {

/// The first request to an agent or a keeper. The agent answers with `Hello`.
struct Open {
  static constexpr std::string_view tag = "open";

  std::string sysfs;
  /// Set if the user gave one, which is then taken to be the host's.
  std::optional<std::string> procfs;
  std::string state_dir;
  /// The daemon's.
  std::string socket;
  /// Where the GPUs' device files are.
  std::string devfs = "/dev";
  /// The site's settings, which a restore goes back to where the earlier ones cannot be known.
  GpuSettings baseline;
  /// How long one driver call may take.
  Seconds driver_timeout{0};
  /// The same while the GPUs are opened. A short wait for the gate cuts it short.
  Seconds open_timeout{0};
  /// How long NVML's start may take.
  Seconds start_timeout{0};
  int supervisor_pid = 0;
  /// Under `gputare start`: the process that stands in for CMD.
  std::optional<int> parent_pid;
  /// --gpus. Where it names MIG instances, only those are read.
  std::optional<std::string> gpus;
  /// Without --gpus, the same goes for the instances that the agent's CUDA_VISIBLE_DEVICES names.
  bool follows_visible_devices = false;
  /// A container whose name is in no file is worth asking `docker` or its like about.
  bool needs_container_names = false;
  /// How long that may take.
  Seconds lookup_timeout{0};
};

/// Replaces the last watch. The reply comes when each of `gpus` has had a full look.
struct Watch {
  static constexpr std::string_view tag = "watch";

  std::vector<std::string> gpus;
  /// Looked at now and then, to tell a waiting user where there is room.
  std::vector<std::string> bystanders;
  Seconds interval{0};
  Seconds list_interval{0};
  /// For the gate: list the processes at every tick while one may be about to leave, and hold nothing back.
  bool awaits_departures = false;
  /// How many nodes write to the same record. The more, the more samples go into one event.
  int nodes = 1;
  /// The supervisor acts on each sample, so none is held back for a window.
  bool live = false;
  /// It is a run's watch, so the time that CMD's threads lose is counted.
  bool times_threads = false;
  /// Besides CMD's descendants, those are the threads of --own and, with `has_siblings`, of the whole step.
  std::vector<ProcessPattern> own;
  bool has_siblings = false;
  /// GPUs that CMD is not meant to use. Only their processes are reported, and no reply waits for them.
  std::vector<std::string> unwatched;
};

/// Replaces the profiling counters that these GPUs' samples carry. Each answers with `ProfilingOpened`.
struct Profile {
  static constexpr std::string_view tag = "profile";

  std::vector<std::string> gpus;
  /// DCGM's numbers. None ends the profiling.
  std::vector<int> fields;
  Seconds interval{1};
};

/// Each of these GPUs answers with `HealthRead`, and the reply comes after the last.
struct QueryHealth {
  static constexpr std::string_view tag = "examine";

  std::vector<std::string> gpus;
};

/// All of them or none, by the first route that works. The settings of the asker's own standing lock are made
/// again. Answered with `Locked`, which is empty if a run may adopt that lock and no route can make it again.
struct Lock {
  static constexpr std::string_view tag = "lock";

  std::vector<std::string> gpus;
  GpuSettings settings;
  std::string run_id;
  Until until = Until::run_ends;
  /// For `Until::job_ends`.
  std::optional<std::string> job_id;
  /// --for: it ends after this long at the latest.
  std::optional<Seconds> duration;
  /// For `Until::restore`: it gives way to a waiter once it has been idle for so long.
  std::optional<Seconds> longest_idle;
  /// --force: a job's lock is made even where nothing will undo it at the job's end.
  bool forced = false;
  /// The keeper fills these in. The daemon checks them against the kernel's word.
  int owner_pid = 0;
  std::optional<unsigned> uid;
};

/// Puts back what this keeper changed. Answered with `Released`, unless the keeper has gone.
struct Release {
  static constexpr std::string_view tag = "release";
};

/// Puts back the abandoned locks on these GPUs, and ends those of `gputare lock` that it names.
struct Recover {
  static constexpr std::string_view tag = "recover";

  std::vector<std::string> gpus;
  /// `gputare restore`: this user's own, and for root everybody's.
  bool standing = false;
  /// The epilog: all of this job's.
  std::optional<std::string> job_id;
};

/// From the keeper that has made a standing lock to a new one, which stays to end it. It has no reply.
struct Mind {
  static constexpr std::string_view tag = "mind";

  Open setup;
  std::string lock_id;
};

struct Request {
  using Body = std::variant<Open, Watch, Profile, QueryHealth, Lock, Release, Recover, Mind, OpenLoad,
                            ApplyLoad, EndLoad>;

  /// Nobody waits for the reply to request 0.
  int id = 0;
  Body body;
};

struct Reply {
  int id = 0;
  std::optional<Error> error;
  /// From the daemon: for lack of privilege, so another route may work.
  bool denied = false;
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

/// An encoded `Crashed` is these two around the call's name, so that a signal handler can write one.
constexpr std::string_view crashed_prefix = "\n{\"crashed_in\":\"";
constexpr std::string_view crashed_suffix = "\"}\n";

using Message = std::variant<Event, Reply, Heartbeat, Crashed>;

/// "CALL has not returned after 10.0 s", and what to do about it.
Error hung_call_error(std::string_view call, Seconds age);

/// The one call that may rightly take long: without persistence mode it wakes each GPU, for 3 to 4 s.
constexpr std::string_view driver_start_call = "nvmlInit_v2";
constexpr const char* persistence_advice =
    "turn on persistence mode (sudo nvidia-smi -pm 1, or the nvidia-persistenced service)";

}  // namespace gputare
