#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "record/model/event.hpp"

// The messages between a supervisor, its agent, its keeper and the daemon. Requests go down, and events,
// replies and heartbeats come up.
//
// A supervisor and its helpers are the same binary, so what only they exchange may change freely. The daemon
// outlives an upgrade, so what crosses its socket must stay readable by an earlier release: the requests
// `Lock`, `Release`, `Recover`, `OpenView` and `JoinQueue`, the events `Locked` and `Released`, and `Reply`.
// Keep their keys and meanings, and add only keys that a reader may ignore and a writer may leave out.

namespace gputare {

/// The first request to an agent or a keeper. The agent answers with `Hello`.
struct Open {
  static constexpr std::string_view tag = "open";

  std::string sysfs;
  /// Set if the user gave --procfs, which is then taken to be the host's /proc.
  std::optional<std::string> procfs;
  std::string state_dir;
  /// The path of the daemon's socket.
  std::string socket;
  /// Where the GPUs' device files are.
  std::string devfs = "/dev";
  /// The site's settings, which a restore goes back to where the earlier ones cannot be known.
  GpuSettings baseline;
  /// How long one driver call may take.
  Seconds driver_timeout{0};
  /// How long one driver call may take while the GPUs are opened. A short --wait-timeout shortens it.
  Seconds open_timeout{0};
  /// How long NVML's start may take.
  Seconds start_timeout{0};
  int supervisor_pid = 0;
  /// Under `gputare start`: the process that stands in for CMD.
  std::optional<int> parent_pid;
  /// The value of --gpus. Where it names MIG instances, only those are read.
  std::optional<std::string> gpus;
  /// Without --gpus, only the MIG instances that the agent's CUDA_VISIBLE_DEVICES names are read.
  bool follows_visible_devices = false;
  /// The agent asks `docker` or its like for the name of a container whose name is in no file.
  bool needs_container_names = false;
  /// How long the lookup of a container's name may take.
  Seconds lookup_timeout{0};
};

/// Replaces the last watch. The reply comes when each of `gpus` has had a full snapshot.
struct Watch {
  static constexpr std::string_view tag = "watch";

  std::vector<std::string> gpus;
  /// GPUs that are sampled now and then, to tell a waiting user where there is room.
  std::vector<std::string> bystanders;
  Seconds interval{0};
  Seconds list_interval{0};
  /// For the gate: list the processes at every tick while one may be about to leave, and hold nothing back.
  bool awaits_departures = false;
  /// How many nodes write to the same record. With more nodes, more samples go into one event.
  int nodes = 1;
  /// The supervisor acts on each sample, so none is held back for a window.
  bool live = false;
  /// This is a run's watch, so the time that CMD's threads lose is counted.
  bool times_threads = false;
  /// The threads of --own and, with `has_siblings`, of the whole Slurm step count along with CMD's
  /// descendants.
  std::vector<ProcessPattern> own;
  bool has_siblings = false;
  /// GPUs that CMD is not meant to use. Only their processes are reported, and no reply waits for them.
  std::vector<std::string> unwatched;
};

/// Has each watched GPU read afresh, with its processes, as soon as the cost of that allows. It has no reply.
struct LookNow {
  static constexpr std::string_view tag = "look";

  /// The supervisor waits for these readings, so they are not held back.
  bool is_awaited = false;
};

/// Replaces the profiling counters that these GPUs' samples carry. Each answers with `ProfilingOpened`.
struct Profile {
  static constexpr std::string_view tag = "profile";

  std::vector<std::string> gpus;
  /// DCGM's field numbers. An empty list ends the profiling.
  std::vector<int> fields;
  Seconds interval{1};
};

/// Each of these GPUs answers with `HealthRead`, and the reply comes after the last.
struct QueryHealth {
  static constexpr std::string_view tag = "examine";

  std::vector<std::string> gpus;
};

/// Locks all of these GPUs or none, by the first route that works. Where the request repeats the asker's own
/// standing lock, that lock's settings are made again.
struct Lock {
  static constexpr std::string_view tag = "lock";

  std::vector<std::string> gpus;
  GpuSettings settings;
  std::string run_id;
  Until until = Until::run_ends;
  /// The job whose end ends a lock with `Until::job_ends`.
  std::optional<std::string> job_id;
  /// The value of --for. The lock ends after this long at the latest.
  std::optional<Seconds> duration;
  /// A lock with `Until::restore` gives way to a waiter once it has been idle for this long.
  std::optional<Seconds> longest_idle;
  /// --force: a job's lock is made even where nothing will undo it at the job's end.
  bool forced = false;
  /// The keeper fills in the owner's PID and uid. The daemon checks them against what the kernel says.
  int owner_pid = 0;
  std::optional<unsigned> uid;
};

/// Puts back what this keeper changed. The reply has `released`, unless the keeper has gone.
struct Release {
  static constexpr std::string_view tag = "release";
};

/// Undoes the abandoned locks on these GPUs, and the standing locks that the request's other members name.
struct Recover {
  static constexpr std::string_view tag = "recover";

  std::vector<std::string> gpus;
  /// Also ends this user's standing locks or, for root, everybody's. `gputare restore` sets it.
  bool standing = false;
  /// Also ends all of this job's locks. The epilog sets it.
  std::optional<std::string> job_id;
};

/// Makes a new keeper the minder of a standing lock. The keeper that made the lock sends it, and it has no
/// reply.
struct Mind {
  static constexpr std::string_view tag = "mind";

  Open setup;
  std::string lock_id;
};

/// A container's agent asks the daemon for the host's view of these GPUs. After the reply it sends an empty
/// line, and gets the descriptors of a channel for each GPU.
struct OpenView {
  static constexpr std::string_view tag = "view";

  std::vector<std::string> gpus;
};

/// A container's supervisor asks the daemon to stand in the node's queue for it. After the reply, the
/// connection carries the messages of record/model/host_view.hpp.
struct JoinQueue {
  static constexpr std::string_view tag = "join-queue";
  static constexpr const char* needless = "you share the node's leases already";

  std::vector<std::string> gpus;
  /// The device and inode of the client's own folder of leases. A client that shares the node's is refused as
  /// `needless`, since it would wait for itself.
  std::string leases_id;
};

struct Request {
  using Body = std::variant<Open, Watch, LookNow, Profile, QueryHealth, Lock, Release, Recover, Mind,
                            OpenView, JoinQueue, OpenLoad, ApplyLoad, EndLoad>;

  /// Nobody waits for the reply to request 0.
  int id = 0;
  Body body;
};

struct Reply {
  int id = 0;
  std::optional<Error> error;
  /// The request failed for lack of privilege and changed nothing. After the daemon's denial the keeper
  /// tries its other routes, and after the keeper's denial there is no route left.
  bool denied = false;
  /// A keeper's answer to `Lock`. The daemon sends its own answer as an event just before the reply.
  std::optional<Locked> locked;
  /// A keeper's answer to `Release`. The daemon sends an event instead, since it may also release unasked.
  std::optional<Released> released;
  /// The daemon refuses a client that is not in this group. A container knows the group only by its number.
  std::optional<unsigned> missing_group;

  [[nodiscard]] Result<> result() const { return error ? fail(*error) : Result<>{}; }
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

/// The last message of an agent that crashes in a driver call.
struct Crashed {
  std::string call;
};

/// An encoded `Crashed` is the call's name between this prefix and suffix, so that a signal handler can write
/// one.
constexpr std::string_view crashed_prefix = "\n{\"crashed_in\":\"";
constexpr std::string_view crashed_suffix = "\"}\n";

using Message = std::variant<Event, Reply, Heartbeat, Crashed>;

/// Returns "CALL has not returned after 10.0 s", and what to do about it.
Error hung_call_error(std::string_view call, Seconds age);

/// In a container this stands in for the driver's call that lists the processes.
constexpr const char* daemon_list_call = "the request for the processes";

/// Only this call may rightly take long. Without persistence mode, it wakes each GPU for 3 to 4 s.
constexpr std::string_view driver_start_call = "nvmlInit_v2";
constexpr const char* persistence_advice =
    "turn on persistence mode (sudo nvidia-smi -pm 1, or the nvidia-persistenced service)";

}  // namespace gputare
