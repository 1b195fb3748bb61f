#pragma once

#include <optional>
#include <span>

#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

struct Option;

struct LoadOptions {
  std::optional<Ratio> level;
  std::optional<Seconds> duration;
  std::optional<Bytes> size;
};

std::span<const Option> load_flags();

}  // namespace gputare
