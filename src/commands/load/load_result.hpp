#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "output/style.hpp"
#include "record/model/load.hpp"

namespace gputare {

/// One load on one GPU, over all of its stretches.
struct LoadTotal {
  GpuInfo gpu;
  std::optional<std::string> part;
  LoadApplied applied;

  void add(const LoadApplied& stretch);
};

/// One line about the same stretch of each GPU: "tensor, 3 s: GPU 0 851 TFLOP/s, GPU 1 849 TFLOP/s".
std::string render_load_progress(std::span<const LoadTotal> stretches, Seconds elapsed);
std::string render_loads(std::span<const LoadTotal> loads, const Style& style);
std::string loads_json(const std::vector<LoadTotal>& loads, const std::optional<Error>& error,
                       bool simulated);

}  // namespace gputare
