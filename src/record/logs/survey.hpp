#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/turn_index.hpp"
#include "record/logs/rows.hpp"
#include "record/model/event.hpp"
#include "record/model/gpu.hpp"

namespace gputare::logs {

/// The GPUs of a log, in the order of their first rows.
class LoggedGpus {
 public:
  /// No host has this many GPUs.
  static constexpr std::size_t most = 256;

  /// The place of the row's GPU. A new GPU is added. If there are `most` already, it returns `most` instead.
  std::size_t place_of(const Row& row, Tool tool);
  /// Takes from the row those facts of the GPU that its earlier rows lacked.
  void describe(std::size_t place, const Row& row);

  [[nodiscard]] const std::vector<GpuInfo>& all() const { return gpus_; }

 private:
  void add(const Row& row, Tool tool);

  std::vector<GpuInfo> gpus_;
  TurnIndex<std::size_t> places_;
};

/// The cell that tells the row's GPU from the others. It is empty if the log has no such column.
std::string_view gpu_key(const Row& row);

/// amd-smi monitor gives memory in GiB by default and in MiB under -v, and names neither unit.
inline double memory_factor(const Row& row, Tool tool) {
  return tool == Tool::amd_smi && row.fact(Fact::memory_total).value_or(0x1p40) < mebibytes(500).value ? 1024
                                                                                                       : 1;
}

/// The facts that a record states ahead of its samples, and that a log shows only in its rows.
struct Survey {
  LogSource source;
  Tool tool = Tool::nvidia_smi;
  LoggedGpus gpus;
  std::optional<std::string> driver;
  /// The time of the first row.
  Seconds start{0};
  /// How far apart one GPU's rows are. It is unset for a log without times, or with one row.
  std::optional<Seconds> interval;
  bool has_profiling = false;
  /// A hash of the first rows' readings, which is the same however the log was saved.
  std::uint64_t fingerprint = 0;
};

/// Reads the first lines of a log. It refuses one that has no rows, or whose rows are ambiguous.
Result<Survey> survey_start(std::string_view lines, const std::optional<Layout>& listed);

/// Fails if so many lines could not be read that the rest cannot stand for the log.
Result<> check_legible(const RowReader& reader);

Error too_many_gpus();

}  // namespace gputare::logs
