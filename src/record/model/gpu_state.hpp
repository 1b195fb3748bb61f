#pragma once

#include <optional>
#include <vector>

#include "record/model/event.hpp"
#include "record/model/hold.hpp"

namespace gputare {

/// A gputare command that has leased a GPU.
struct Lessee {
  int pid = 0;
  std::string user;
  std::string command;
};

/// The latest that is known of one GPU.
struct GpuState {
  GpuInfo info;
  std::optional<Time> sampled_at;
  Sample sample;
  Reading<std::vector<GpuProcess>> processes;
  Reading<Bytes> unlisted_memory;
  std::vector<Setting> settings;
  // From the state folder, where that has been read.
  std::optional<SeenLock> lock;
  std::optional<Lessee> lessee;
  std::vector<Hold> holds;
  int queue_length = 0;
  /// Only for `status --profiling`.
  std::optional<Profiled> profile;
};

/// Every GPU of a node, kept current from its agent's events.
class NodeState {
 public:
  /// Returns the GPU if this event was a sample of it, which ends its tick.
  const GpuState* observe(const Event& event);

  [[nodiscard]] const Hello& hello() const { return hello_; }
  /// By index.
  [[nodiscard]] const std::vector<GpuState>& gpus() const { return gpus_; }
  [[nodiscard]] const GpuState& at(int index) const { return gpus_.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] std::vector<std::string> uuids(const std::vector<int>& indexes) const;

 private:
  Hello hello_;
  std::vector<GpuState> gpus_;
  /// By index. A list is not sent again after a failed read if it is still the same.
  std::vector<std::vector<GpuProcess>> last_lists_;
};

/// How long one of its processes had been running at its latest sample. Nothing where /proc does not tell.
std::optional<Seconds> age_of(const GpuProcess& process, const GpuState& gpu);

/// Why this GPU cannot be read at all: it did not open, or it has been lost since.
std::optional<Error> unusable(const GpuState& gpu);

}  // namespace gputare
