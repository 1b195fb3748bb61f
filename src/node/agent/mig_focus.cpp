#include "node/agent/mig_focus.hpp"

#include <algorithm>

#include "node/selection/selection.hpp"

namespace gputare {

void focus_on_instances(OpenNode& node, const Open& setup) {
  if (!setup.gpus && !setup.follows_visible_devices) return;
  // Of a step's several tasks on a node, one watches each GPU for them all, and so must see all their slices.
  if (environment_variable("SLURM_GTIDS").value_or("").find(',') != std::string::npos) return;
  std::vector<GpuInfo> gpus;
  gpus.reserve(node.gpus.size());
  for (const OpenGpu& gpu : node.gpus) gpus.push_back(gpu.info);
  // The supervisor makes the same choice from our hello, and reports what is wrong with it.
  const auto selection =
      setup.gpus ? select_listed(gpus, *setup.gpus) : select_visible(gpus, environment_variable);
  if (!selection) return;
  for (OpenGpu& gpu : node.gpus) {
    std::vector<ComputeUnit> chosen = gpu.info.units;
    std::erase_if(chosen, [&](const ComputeUnit& unit) {
      return std::ranges::count(selection->instances, unit.uuid) == 0;
    });
    if (gpu.device && !chosen.empty()) gpu.device->narrow_to(chosen, gpu.info);
  }
}

}  // namespace gputare
