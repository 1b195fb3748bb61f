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
#include "record/model/container.hpp"
#include "record/model/slurm.hpp"

namespace gputare {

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
  /// Of the process, also where the driver named one of its threads.
  ProcessId id;
  std::string name;
  /// With its secrets masked, and cut to a few hundred bytes.
  std::string command;
  std::optional<unsigned> uid;
  /// The user's name, or the uid as text.
  std::optional<std::string> user;
  std::optional<std::string> run_id;
  /// Parent first.
  std::vector<Ancestor> ancestors;
  std::optional<SlurmStep> slurm;
  /// Set with `slurm`.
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
  // From the driver.
  int driver_pid = 0;
  bool compute = false;
  bool graphics = false;
  Reading<Bytes> memory;
  /// Its own share of the GPU's time. Read only for graphics processes, to tell a desktop from a load.
  Reading<Ratio> busy;
  /// AMD: how long its queues have been evicted, as a counter.
  Reading<Seconds> evicted_time;
  /// AMD, in a container: it has a queue, without which it can run no work. A dead process loses its queues.
  std::optional<bool> has_queue;
  /// The PID came from a search of our own /proc (DRM fdinfo), whatever `GpuInfo::lists_host_pids` says.
  bool pid_is_local = false;
  /// Its work goes through NVIDIA's MPS server.
  bool mps_client = false;
  std::vector<MigInstance> mig_instances;
  /// AMD: the partitions that it uses, counted from 0 on their GPU. Empty on a GPU that is whole.
  std::vector<int> partitions;

  // From /proc.
  Lookup lookup = Lookup::hidden;
  Shared<ProcessFacts> facts;
  /// It was dead at first sight, and its PID is one that the kernel has given out since gputare started.
  bool short_lived = false;

  bool operator==(const GpuProcess&) const = default;
};

/// "pid 4100 (python, user ana, job 88, 70.0 GiB)", printable. The gate and the verdict use the same words.
std::string describe(const GpuProcess& process);

/// Why /proc does not show it alive: "exiting", "hidden from us in /proc", ... Empty if it does.
std::string why_untraced(const GpuProcess& process);

/// The job's number, else its SLUID. Nothing outside Slurm, and where neither is known.
std::optional<std::string> job_id_of(const ProcessFacts& facts);

/// "pod NAMESPACE/NAME", "container NAME".
std::string label(const Container& container);

/// "MPS client", "MIG instance 2", "partitions 0,1".
std::vector<std::string> ways_onto_gpu(const GpuProcess& process);

}  // namespace gputare
