#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/os/doorbell.hpp"
#include "node/agent/host_lister.hpp"
#include "node/agent/outbox.hpp"
#include "node/agent/pacing.hpp"
#include "node/driver/driver.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/node.hpp"
#include "node/process/containers.hpp"
#include "node/process/device_holders.hpp"
#include "node/process/resolver.hpp"
#include "record/model/message.hpp"

namespace gputare {

/// Reads one GPU's profiling counters, at a pace of their own.
class ProfileReader {
 public:
  /// Replaces the counters that are read. Returns nothing if no field is wanted.
  std::optional<ProfilingOpened> restart(Device& device, const Profile& wanted);

  /// Adds the counters to a tick's sample if they are due within `slack`, or if the tick is a full snapshot.
  void add_to(Sample& sample, Seconds slack, bool full_snapshot);

 private:
  std::vector<int> fields_;
  OpenedProfiler profiler_;
  Pace pace_;
};

/// Estimates how much of one GPU's unlisted memory is managed memory, which is in no process's listed size.
class ManagedMemoryEstimate {
 public:
  /// `procfs` is where the listed processes are looked up.
  ManagedMemoryEstimate(Path procfs, Vendor vendor) : procfs_(std::move(procfs)), vendor_(vendor) {}

  /// `holders` are the run's processes that have the device open, for when the list's PIDs cannot be looked
  /// up.
  void add_to(ProcessesListed& listed, const Reading<Bytes>& unlisted, std::vector<int> holders,
              Device& device);

 private:
  Bytes most_managed(const ProcessesListed& listed, Bytes unlisted, Device& device);

  Path procfs_;
  Vendor vendor_;
  /// The most managed memory that each process has had mapped, by PID. A driver may list a process, and keep
  /// its memory, after its maps have gone.
  std::map<int, Bytes> mapped_;
  /// The estimate only grows while the processes stay the same, so that it seldom makes a list differ from
  /// the last.
  std::optional<Bytes> managed_;
  std::optional<Bytes> unlisted_at_last_maps_;
  /// The least memory that the GPU has used with no process listed.
  std::optional<Bytes> own_use_;
};

struct Cadence {
  /// The start is the same for all GPUs, so that one timer interrupt wakes their threads, and each finds the
  /// caches warm.
  Time start;
  Seconds interval;
  Seconds list_interval;
  bool awaits_departures = false;
  /// The run does not watch this GPU, and only asks which processes are on it.
  bool is_unwatched = false;
};

/// Turns one GPU's readings into events, reading the costly ones less often.
class GpuReader {
 public:
  /// `holders` and `host` are set only in a container. `procfs` is where the listed processes are looked up.
  GpuReader(OpenGpu gpu, const Path& procfs, std::optional<DeviceHolders> holders,
            std::optional<HostLister> host, ContainerWatch& containers, Outbox& outbox)
      : gpu_(std::move(gpu)),
        resolver_(procfs, gpu_.info, !holders),
        holders_(std::move(holders)),
        host_(std::move(host)),
        managed_(procfs, gpu_.info.vendor),
        containers_(containers),
        outbox_(outbox) {}

  /// Makes the next tick a full snapshot, which reports everything anew.
  void restart(Cadence cadence);
  /// Makes a tick due soon that reads the processes and the settings too.
  void look(LookNow wanted);
  void profile(const Profile& wanted);
  void query_health();
  void tick();
  [[nodiscard]] Time next_tick() const;

 private:
  [[nodiscard]] Time next_look() const;
  bool list_is_due(const Sample& sample, Time now);
  [[nodiscard]] bool someone_may_be_leaving(const Sample& sample, Time now) const;
  void read_processes(Sample& sample, Time time);
  Reading<ProcessesListed> list_processes();
  ProcessesListed trace(ProcessesListed listed, const Reading<Bytes>& unlisted, Time time);
  void read_settings(Time time);
  void tick_unwatched();

  OpenGpu gpu_;
  ProcessResolver resolver_;
  /// Set only in a container.
  std::optional<DeviceHolders> holders_;
  /// Set for as long as the daemon lists the processes for us.
  std::optional<HostLister> host_;
  std::optional<Error> lost_daemon_;
  ManagedMemoryEstimate managed_;
  ContainerWatch& containers_;
  Outbox& outbox_;

  bool full_snapshot_ = true;
  bool awaits_departures_ = false;
  std::optional<LookNow> wanted_look_;
  Time looked_at_;
  /// Set only while the run does not watch this GPU.
  std::optional<ListTrigger> list_trigger_;
  Seconds slack_{0};
  Pace sample_pace_;
  Pace list_pace_;
  Pace settings_pace_;
  ProfileReader counters_;
  Allowance early_lists_;
  Seconds driver_time_{0};

  Reading<Bytes> memory_at_last_list_;
  Reading<Bytes> least_since_last_list_;
  Time memory_fell_at_;
  Time settings_read_at_;
  std::optional<ProcessesListed> reported_processes_;
  std::optional<std::vector<Setting>> reported_settings_;
};

/// One GPU's thread, so that a hung call silences that GPU alone. A stuck thread cannot be joined, so a
/// sampler lasts until the process ends.
class Sampler {
 public:
  struct Orders {
    Cadence cadence;
    /// Is called on the sampler's thread once the first snapshot has been posted.
    std::function<void()> on_first_snapshot;
  };

  explicit Sampler(GpuReader reader) : reader_(std::move(reader)) {}

  void watch(Orders orders);
  /// Does nothing unless the GPU is being watched.
  void look(LookNow wanted);
  /// `on_done` is called on the sampler's thread.
  void profile(Profile wanted, std::function<void()> on_done);
  /// Requests that pile up behind a slow call share one reading. `on_done` may be empty, and then a GPU that
  /// hangs for ever costs no memory.
  void query_health(std::function<void()> on_done);
  void pause();
  [[nodiscard]] std::optional<CallSlot::Pending> pending_call() const { return slot_.pending(); }

 private:
  void wake();
  /// Returns with the mutex held, once there is something to do.
  std::unique_lock<std::mutex> await_work();
  [[noreturn]] void serve();

  GpuReader reader_;
  CallSlot slot_;
  bool has_thread_ = false;

  Doorbell changed_;
  std::mutex mutex_;
  std::optional<Orders> new_orders_;
  std::optional<LookNow> new_look_;
  std::optional<std::pair<Profile, std::function<void()>>> new_profile_;
  /// Set while a health query is due. It holds the callbacks to call afterwards.
  std::optional<std::vector<std::function<void()>>> health_callbacks_;
  bool watching_ = false;
};

}  // namespace gputare
