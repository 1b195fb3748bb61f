#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/model/event.hpp"

namespace gputare::monitor {

struct XidCount {
  int count = 0;
  Time last;
};

/// The latest that the monitor knows of one GPU.
struct Watched {
  GpuInfo info;
  std::optional<Time> sampled_at;
  /// A reading that is taken less often keeps its last value.
  Sample sample;
  std::vector<GpuProcess> processes;
  GpuHealth health;
  std::optional<Error> profiling_error;
  /// By number, since the monitor started.
  std::map<int, XidCount> xids;

  /// Nothing if it opened, the driver has not lost it since, and it still gives some reading.
  [[nodiscard]] std::optional<Error> why_absent() const;
  [[nodiscard]] bool is_present() const { return !why_absent(); }
  [[nodiscard]] bool hears_of_xids() const;
};

/// The node's GPUs, kept current from the events of one agent after another. It reads no file and no clock.
class LatestState {
 public:
  /// Takes the GPUs of a new agent. One that the driver no longer lists stays, with an error.
  void seat(const std::vector<GpuInfo>& gpus);
  void observe(const Event& event);

  [[nodiscard]] const std::vector<Watched>& gpus() const { return gpus_; }

 private:
  Watched* find(const std::string& uuid);

  std::vector<Watched> gpus_;
};

}  // namespace gputare::monitor
