#pragma once

#include <optional>
#include <string>

#include "sim/model/node.hpp"

namespace gputare::sim {

/// Everything that is wrong with one NVML call, or one access to a file, at this moment.
struct Faults {
  std::optional<int> code;
  std::optional<std::string> garbage;
  double delay_seconds = 0;
  bool hang = false;
  bool unkillable = false;
  bool ignore = false;
  bool crash = false;
};

/// `target` is a function's name or a path. `gpu` is none if it belongs to the whole node.
Faults faults_of(const Node& node, const std::string& target, std::optional<unsigned> gpu,
                 Access access = Access::both);

/// Whether `pattern` matches the whole of `target`, or its last path components.
bool matches(const char* pattern, const std::string& target);

}  // namespace gputare::sim
