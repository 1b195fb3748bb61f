#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/os/files.hpp"
#include "base/units.hpp"

namespace gputare {

struct Option;

/// `sweep` takes the first four too. Nothing leaves the choice to the command.
struct CompareOptions {
  std::optional<int> runs;
  std::optional<int> warmup;
  Ratio confidence = percent(95);
  std::optional<int> seed;
  Ratio threshold = percent(2);
  std::vector<Path> records;
  std::vector<Path> against;
  std::optional<Path> hyperfine_json;
};

std::span<const Option> compare_flags();

}  // namespace gputare
