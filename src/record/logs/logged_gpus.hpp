#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/turn_index.hpp"
#include "record/logs/rows.hpp"
#include "record/model/gpu.hpp"

namespace gputare::logs {

/// The GPUs of a log, in the order of their first rows.
class LoggedGpus {
 public:
  /// More than any host has.
  static constexpr std::size_t most = 256;

  /// The place of the row's GPU. A new one is added, unless there are `most` already, which is then returned.
  std::size_t place_of(const Row& row, Tool tool);
  /// Takes what the GPU's earlier rows have left open.
  void describe(std::size_t place, const Row& row);

  [[nodiscard]] const std::vector<GpuInfo>& all() const { return gpus_; }

 private:
  void add(const Row& row, Tool tool);

  std::vector<GpuInfo> gpus_;
  TurnIndex<std::size_t> places_;
};

/// The cell that tells its GPU from the others. It is empty if the log has none.
std::string_view gpu_key(const Row& row);

/// amd-smi monitor gives memory in GiB by default and in MiB under -v, and names neither unit.
inline double memory_factor(const Row& row, Tool tool) {
  return tool == Tool::amd_smi && row.fact(Fact::memory_total).value_or(0x1p40) < mebibytes(500).value ? 1024
                                                                                                       : 1;
}

}  // namespace gputare::logs
