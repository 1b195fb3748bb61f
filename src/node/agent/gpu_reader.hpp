#pragma once

#include <optional>

#include "node/agent/lookout.hpp"
#include "node/agent/managed_clues.hpp"
#include "node/agent/outbox.hpp"
#include "node/agent/pacing.hpp"
#include "node/agent/profile_reader.hpp"
#include "node/driver/node.hpp"
#include "node/process/container_watch.hpp"
#include "node/process/device_holders.hpp"
#include "node/process/resolver.hpp"

namespace gputare {

struct Cadence {
  /// The same for all GPUs, so that one timer interrupt wakes their threads, and each finds the caches warm.
  Time start;
  Seconds interval;
  Seconds list_interval;
  bool awaits_departures = false;
  /// The run does not watch this GPU, and only asks who is on it.
  bool is_unwatched = false;
};

/// Turns one GPU's readings into events, reading the costly ones less often.
class GpuReader {
 public:
  /// `holders` are for a container. `procfs` is where the listed processes are looked up.
  GpuReader(OpenGpu gpu, const Path& procfs, std::optional<DeviceHolders> holders, ContainerWatch& containers,
            Outbox& outbox)
      : gpu_(std::move(gpu)),
        resolver_(procfs, gpu_.info, !holders),
        holders_(std::move(holders)),
        managed_(procfs, gpu_.info.vendor),
        containers_(containers),
        outbox_(outbox) {}

  /// Makes the next tick a full look, which reports everything anew.
  void restart(Cadence cadence);
  void profile(const Profile& wanted);
  void examine();
  void tick();
  [[nodiscard]] Time next_tick() const;

 private:
  bool list_is_due(const Sample& sample, Time now);
  [[nodiscard]] bool someone_may_be_leaving(const Sample& sample, Time now) const;
  void read_processes(Sample& sample, Time time);
  ProcessesListed trace(std::vector<GpuProcess> processes, const Reading<Bytes>& unlisted, Time time);
  void read_settings(Time time);
  void glance();

  OpenGpu gpu_;
  ProcessResolver resolver_;
  /// Only in a container.
  std::optional<DeviceHolders> holders_;
  ManagedClues managed_;
  ContainerWatch& containers_;
  Outbox& outbox_;

  bool full_look_ = true;
  bool awaits_departures_ = false;
  /// Only while the run does not watch this GPU.
  std::optional<Lookout> lookout_;
  Seconds slack_{0};
  Pace sample_pace_;
  Pace list_pace_;
  Pace settings_pace_;
  ProfileReader counters_;
  Allowance early_lists_;
  Seconds driver_time_{0};

  Reading<Bytes> memory_at_last_list_;
  Time memory_fell_at_;
  std::optional<ProcessesListed> reported_processes_;
  std::optional<std::vector<Setting>> reported_settings_;
};

}  // namespace gputare
