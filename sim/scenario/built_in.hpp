#pragma once

#include <span>
#include <string_view>

namespace gputare::sim {

struct BuiltIn {
  std::string_view name;
  std::string_view summary;
  std::string_view toml;
};

std::span<const BuiltIn> built_in_scenarios();

}  // namespace gputare::sim
