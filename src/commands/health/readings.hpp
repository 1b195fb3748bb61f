#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "commands/health/examination.hpp"

namespace gputare::health {

struct NamedReading {
  using Value = std::variant<double, bool, std::string>;

  /// Its key in JSON.
  std::string_view key;
  Reading<Value> value;
};

/// A GPU's sample and its health. What one snapshot cannot read, such as a rate, is left out.
std::vector<NamedReading> readings_of(const ExaminedGpu& gpu);

}  // namespace gputare::health
