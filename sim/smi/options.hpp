// The command line of the simulated nvidia-smi.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/result.hpp"

namespace gputare::sim::smi {

enum class Action {
  list_gpus,
  lock_clocks,
  reset_clocks,
  lock_memory,
  reset_memory,
  power_limit,
  persistence,
  list_sliders,
  vboost,
};

struct Options {
  Action action = Action::list_gpus;
  /// Indexes or UUIDs, with commas. None means every GPU.
  std::optional<std::string> ids;
  /// As NVML takes them. A single value stands in both.
  unsigned low = 0;
  unsigned high = 0;
};

Result<Options> parse_options(std::span<char* const> words);

}  // namespace gputare::sim::smi
