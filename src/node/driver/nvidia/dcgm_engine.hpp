#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node/driver/nvidia/dcgm_functions.hpp"
#include "node/driver/profiler.hpp"

namespace gputare::nvidia {

/// What one of DCGM's codes means for the counters.
NoProfiler dcgm_refusal(std::string_view call, dcgm::Return code);

/// This process's one connection to DCGM: to the host's engine, or else to one that runs in here. Every GPU's
/// thread uses it, in turn.
class DcgmEngine {
 public:
  template <class T>
  using Answer = tl::expected<T, NoProfiler>;

  static DcgmEngine& instance();

  /// A DCGM group of a single GPU, since DCGM cannot profile a group of different models.
  struct Target {
    unsigned gpu = 0;
    dcgm::Handle group = 0;
  };
  /// Makes the group for a GPU. The first call also connects to DCGM.
  Answer<Target> open(const std::string& uuid);
  Answer<void> watch(Target target, int field, Seconds interval);
  Answer<std::vector<dcgm::FieldValue>> latest(Target target, std::span<const int> fields);
  void close(Target target, std::span<const int> watched);

  /// Ends the connection. Every later call fails.
  void shut_down();

 private:
  Answer<void> connect();
  Answer<unsigned> find_gpu(const std::string& uuid);
  Answer<std::vector<dcgm::FieldValue>> values(unsigned gpu, std::span<const int> fields, unsigned flags);

  std::mutex mutex_;
  std::optional<Answer<void>> connected_;
  std::optional<dcgm::Functions> api_;
  dcgm::Handle handle_ = 0;
  bool embedded_ = false;
  /// Each field has a group of its own, so that a field that a GPU lacks does not take the others with it.
  std::map<int, dcgm::Handle> field_groups_;
};

}  // namespace gputare::nvidia
