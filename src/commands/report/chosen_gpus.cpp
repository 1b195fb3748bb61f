#include "commands/report/chosen_gpus.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "node/selection/gpu_list.hpp"

namespace gputare {
namespace {

Result<Selected> narrowed(const Selected& watched, std::vector<GpuInfo> gpus, const std::string& list) {
  std::erase_if(gpus, [&](const GpuInfo& gpu) { return std::ranges::count(watched.gpus, gpu.uuid) == 0; });
  if (gpus.empty()) return watched;
  const auto chosen = selection::parse_gpu_list(gpus, list);
  if (!chosen) {
    std::vector<int> indexes(gpus.size());
    std::ranges::transform(gpus, indexes.begin(), &GpuInfo::index);
    return fail(chosen.error().what, fmt::format("there are readings of {}", label_indexes(indexes)));
  }
  Selected selected{.named = true};
  for (const auto& device : *chosen) selected.gpus.push_back(device.gpu->uuid);
  return selected;
}

}  // namespace

EventSource with_chosen_gpus(EventSource source, std::string list) {
  return [source = std::move(source), list = std::move(list)](const OnEvent& visit) -> Result<> {
    std::map<std::string, std::vector<GpuInfo>> gpus;
    // A log may bring a GPU later, with a new selection, so only a node's last one can be wrong.
    std::map<std::string, Error> errors;
    auto read = source([&](const Event& event) {
      if (const auto* const hello = std::get_if<Hello>(&event.body)) gpus[event.node] = hello->gpus;
      const auto* const watched = std::get_if<Selected>(&event.body);
      if (watched == nullptr) return visit(event);
      const auto selected = narrowed(*watched, gpus[event.node], list);
      errors.erase(event.node);
      if (!selected) errors.emplace(event.node, selected.error());
      visit({event.time, event.node, selected.value_or(*watched)});
    });
    return !read || errors.empty() ? read : fail(errors.begin()->second);
  };
}

}  // namespace gputare
