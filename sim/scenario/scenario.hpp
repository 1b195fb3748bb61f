#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "sim/model/node.hpp"
#include "sim/scenario/smi_log.hpp"

namespace gputare::sim {

enum class SysfsKind : std::uint8_t { automatic, fuse, files };

struct Scenario {
  Node node;
  std::vector<Event> timeline;
  /// A real log, which plays from the start of the first `work`.
  std::vector<TimedRow> replay;
  /// The NVML functions that this driver does not export.
  std::vector<std::string> missing_calls;
  SysfsKind sysfs = SysfsKind::automatic;
  bool shared = false;
  /// CUDA or HIP is installed.
  bool has_runtime = true;
};

/// `name` is a built-in scenario, NxMODEL, replay:LOG or a file. `calls` are the simulated NVML's functions.
Result<Scenario> load_scenario(const std::string& name, std::span<const std::string> calls);

}  // namespace gputare::sim
