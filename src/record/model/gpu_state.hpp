#pragma once

#include <map>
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

struct XidCount {
  int count = 0;
  Time last;
};

/// The latest that is known of one GPU.
struct GpuState {
  GpuInfo info;
  std::optional<Time> sampled_at;
  /// The latest sample. A field that is read less often than the others is `not_read` in most samples.
  Sample sample;
  /// The latest value of each field, from whichever sample or health query last read it.
  Sample readings;
  Reading<std::vector<GpuProcess>> processes;
  Reading<Bytes> unlisted_memory;
  std::vector<Setting> settings;
  /// The answer to the latest `QueryHealth`.
  GpuHealth health;
  std::optional<Error> profiling_error;
  /// The Xid errors that have been reported so far, by number.
  std::map<int, XidCount> xids;

  // The lock, the lease and the queue are filled in only by a command that reads the state folder.
  std::optional<SeenLock> lock;
  std::optional<Lessee> lessee;
  std::vector<Hold> holds;
  int queue_length = 0;
  /// Set only by `status --profiling`.
  std::optional<Profiled> profile;
};

/// The GPUs of a node, kept current from its agent's events. It reads no file and no clock.
class NodeState {
 public:
  /// What a new agent's `Hello` does to the GPUs that are known already.
  enum class OnHello {
    replace_gpus,
    /// The GPUs stay until the owner calls `merge_gpus`. A monitor uses this to outlast its agents.
    keep_gpus,
  };

  NodeState() = default;
  explicit NodeState(OnHello on_hello) : on_hello_(on_hello) {}

  /// Returns the GPU if this event was a sample of it. A sample is the last event of a GPU's tick.
  const GpuState* observe(const Event& event);
  /// Takes in these GPUs of a new agent. A known GPU keeps its state, and gets an error if it is not listed.
  void merge_gpus(const std::vector<GpuInfo>& listed_gpus);

  [[nodiscard]] const Hello& hello() const { return hello_; }
  /// With `replace_gpus`, the position of a GPU in this list is its index, which `at` and `uuids` rely on.
  [[nodiscard]] const std::vector<GpuState>& gpus() const { return gpus_; }
  [[nodiscard]] const GpuState& at(int index) const { return gpus_.at(static_cast<std::size_t>(index)); }
  [[nodiscard]] std::vector<std::string> uuids(const std::vector<int>& indexes) const;

 private:
  GpuState* find(const std::string& uuid);
  std::vector<GpuProcess>& last_list(const GpuState& gpu);
  void take_hello(const Hello& hello);
  void take_sample(GpuState& gpu, Time time, const Sample& sample);

  OnHello on_hello_ = OnHello::replace_gpus;
  Hello hello_;
  std::vector<GpuState> gpus_;
  /// The last process list of each of `gpus_`. After a failed read, the agent does not send a list again if
  /// the list is unchanged.
  std::vector<std::vector<GpuProcess>> last_lists_;
};

/// Returns how long one of the GPU's processes had been running at the GPU's latest sample, where /proc
/// tells.
std::optional<Seconds> age_of(const GpuProcess& process, const GpuState& gpu);

/// Returns why this GPU cannot be read at all, because it did not open or has been lost since.
std::optional<Error> unusable(const GpuState& gpu);

}  // namespace gputare
