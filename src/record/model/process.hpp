#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/reading.hpp"
#include "base/shared.hpp"
#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

/// The container that a process is in, by its cgroup.
struct Container {
  /// Nearly always 64 hex digits. Empty for a process of a pod that is in none of its containers.
  std::string id;
  /// "docker", "podman", "containerd" or "cri-o", where the cgroup tells.
  std::optional<std::string> runtime;
  std::optional<std::string> name;
  std::optional<std::string> pod_uid;
  std::optional<std::string> pod;
  std::optional<std::string> pod_namespace;
  /// When the process entered the container: its own start, or that of its oldest ancestor in there.
  std::uint64_t entered_ticks = 0;
  /// The start of the container's oldest process. It is looked for only while CMD runs a container client.
  std::optional<std::uint64_t> start_ticks;

  bool operator==(const Container&) const = default;
};

/// A `docker run`, `podman exec` or the like among CMD's processes.
struct ContainerClient {
  int pid = 0;
  std::uint64_t start_ticks = 0;
  /// The client starts a process in a container that is up already.
  bool enters = false;
  /// The name or id that its arguments give.
  std::optional<std::string> target;

  bool operator==(const ContainerClient&) const = default;
};

/// Whether `text` is the container's name, or the start of its id.
bool goes_by(const Container& container, const std::string& text);

/// The container's name, or else the 12 digits of its id that `docker ps` shows.
std::string short_name(const Container& container);

/// Where a process stands in Slurm. All but `task` comes from what its owner cannot change.
struct SlurmStep {
  /// The job's number, as its hooks get it. It is the SLUID where only that is known, and empty if neither
  /// is.
  std::string job;
  /// From Slurm 26.05 on, a job's cgroup goes by this.
  std::optional<std::string> sluid;
  /// A number, "batch", "extern" or "interactive".
  std::optional<std::string> step;
  /// In a heterogeneous step, the N of "0+N".
  std::optional<int> component;
  /// The rank of the task that the process is part of.
  std::optional<int> task;
  /// When the step began on this node, or else the oldest ancestor that is known to be in it.
  std::uint64_t start_ticks = 0;

  [[nodiscard]] bool is_in_job(const std::string& id) const {
    return !id.empty() && (job == id || sluid == id);
  }
  [[nodiscard]] bool shares_job_with(const SlurmStep& other) const {
    return is_in_job(other.sluid.value_or("")) || is_in_job(other.job);
  }
  [[nodiscard]] bool shares_step_with(const SlurmStep& other) const {
    return shares_job_with(other) && step && step == other.step;
  }

  bool operator==(const SlurmStep&) const = default;
};

/// What a job is called. It is for people to read, and decides nothing.
struct JobDetails {
  /// The job's number. It is set only where `SlurmStep::job` is not a number.
  std::optional<std::string> number;
  std::optional<std::string> name;
  std::optional<std::string> user;
  std::optional<std::string> account;
  std::optional<std::string> partition;
  std::optional<std::string> qos;
  std::optional<int> node_count;
  std::optional<std::string> array_job;
  std::optional<std::string> array_task;
  /// In a heterogeneous job, the leader and this component's place.
  std::optional<std::string> het_job;
  std::optional<int> het_offset;

  bool operator==(const JobDetails&) const = default;
};

/// /proc counts start times in USER_HZ, which is 100 on every platform that has these GPUs.
inline constexpr Seconds start_tick = 10ms;

/// PIDs are reused, so a process is its PID with its start time. Later processes compare greater.
struct ProcessId {
  std::uint64_t start_ticks = 0;
  int pid = 0;

  auto operator<=>(const ProcessId&) const = default;
};

struct Ancestor {
  ProcessId id;
  std::string name;
  /// GPUTARE_RUN_ID, where its environment could be read and has one.
  std::optional<std::string> run_id;

  bool operator==(const Ancestor&) const = default;
};

/// What /proc said about a process at first sight.
struct ProcessFacts {
  /// The id of the process, also where the driver named one of its threads.
  ProcessId id;
  std::string name;
  /// The command line, with its secrets masked, and cut to a few hundred bytes.
  std::string command;
  std::optional<unsigned> uid;
  /// The user's name, or the uid as text.
  std::optional<std::string> user;
  std::optional<std::string> run_id;
  /// The parent comes first.
  std::vector<Ancestor> ancestors;
  std::optional<SlurmStep> slurm;
  /// This is set together with `slurm`.
  std::optional<JobDetails> job;
  std::optional<Container> container;

  bool operator==(const ProcessFacts&) const = default;
};

/// How the search for a driver's PID in /proc went.
enum class Lookup {
  hidden,           // /proc does not show it to us (hidepid)
  found,            // it lives
  exited,           // it is dead, and the driver still lists it; `facts` remain if it was seen alive
  other_namespace,  // the PID is the host's and we are in a container, so it was not looked up
};

constexpr auto names(Lookup /*tag*/) {
  return std::to_array<Named<Lookup>>({{Lookup::hidden, "hidden"},
                                       {Lookup::found, "found"},
                                       {Lookup::exited, "exited"},
                                       {Lookup::other_namespace, "other-namespace"}});
}

struct MigInstance {
  int gpu_instance = 0;
  int compute_instance = 0;

  auto operator<=>(const MigInstance&) const = default;
};

/// One entry of a GPU's process list. Monitors, which hold neither memory nor a queue, are not listed.
struct GpuProcess {
  // These members come from the driver.
  int driver_pid = 0;
  bool compute = false;
  bool graphics = false;
  Reading<Bytes> memory;
  /// The process's share of the GPU's time. It is read only for graphics processes, to tell a desktop from a
  /// load.
  Reading<Ratio> busy;
  /// On AMD, how long the process's queues have been evicted, as a counter.
  Reading<Seconds> evicted_time;
  /// On AMD in a container, whether the process has a queue, without which it can run no work. A dead process
  /// has none.
  std::optional<bool> has_queue;
  /// The PID came from a search of our own /proc (DRM fdinfo), whatever `GpuInfo::lists_host_pids` says.
  bool pid_is_local = false;
  /// The process's work goes through NVIDIA's MPS server.
  bool mps_client = false;
  std::vector<MigInstance> mig_instances;
  /// On AMD, the partitions that the process uses, counted from 0 on their GPU. A GPU that is whole has none.
  std::vector<int> partitions;

  // These members come from /proc.
  Lookup lookup = Lookup::hidden;
  Shared<ProcessFacts> facts;
  /// The process was dead at first sight, and the kernel has given out its PID since gputare started.
  bool short_lived = false;

  // These members come from the daemon, for a container.
  /// The daemon has not found the process in our PID namespace, and withholds who it is. Its PID is made up,
  /// and `facts`, if it was traced, has only its start time.
  bool anonymous = false;
  /// An anonymous process is an MPS server, or matches the daemon's --ignore.
  bool harmless = false;

  bool operator==(const GpuProcess&) const = default;
};

/// "pid 4100 (python, user ana, job 88, 70.0 GiB)", printable. The gate and the verdict use the same words.
std::string describe(const GpuProcess& process);

/// Why /proc does not show the process alive, such as "exiting". The text is empty if /proc does show it.
std::string why_untraced(const GpuProcess& process);

/// The job's number, or else its SLUID. It is unset outside Slurm, and where neither is known.
std::optional<std::string> job_id_of(const ProcessFacts& facts);

/// "pod NAMESPACE/NAME", "container NAME".
std::string label(const Container& container);

/// "MPS client", "MIG instance 2", "partitions 0,1".
std::vector<std::string> ways_onto_gpu(const GpuProcess& process);

}  // namespace gputare
