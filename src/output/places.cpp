#include "output/places.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/node_list.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

/// If the nodes have more different sets of GPUs than this, the GPUs are only counted.
constexpr std::size_t most_gpu_sets = 3;

}  // namespace

std::span<const GpuInfo> Places::gpus_of(const std::string& node) const {
  const auto& all = summary_.known_gpus;
  const auto found = node.empty() && all.size() == 1 ? all.begin() : all.find(node);
  return found == all.end() ? std::span<const GpuInfo>{} : found->second;
}

const GpuInfo* Places::find(const std::string& node, const std::string& uuid) const {
  const auto gpus = gpus_of(node);
  const auto found = std::ranges::find(gpus, uuid, &GpuInfo::uuid);
  return found == gpus.end() ? nullptr : &*found;
}

std::string Places::label(std::span<const Spot> spots) const {
  std::map<std::string, std::set<int>, decltype(&node_before)> by_node{node_before};
  for (const auto& [node, gpu] : spots) {
    if (gpu) by_node[node].insert(*gpu);
    if (names_nodes() && !node.empty()) by_node.try_emplace(node);
  }

  std::vector<std::string> nodes;
  std::size_t gpu_count = 0;
  std::vector<std::string> sets;
  std::map<std::string, std::vector<std::string>> nodes_by_set;
  for (const auto& [node, indexes] : by_node) {
    nodes.push_back(node);
    gpu_count += indexes.size();
    const std::string set = indexes.empty() ? "" : label_indexes({indexes.begin(), indexes.end()});
    if (!nodes_by_set.contains(set)) sets.push_back(set);
    nodes_by_set[set].push_back(node);
  }
  if (!names_nodes()) return join(sets, ", ");
  if (sets.size() > most_gpu_sets)
    return printable(fmt::format("{} GPUs on {}", gpu_count, node_list(nodes)));
  for (std::string& set : sets) set = trim(fmt::format("{} {}", node_list(nodes_by_set[set]), set));
  return printable(join(sets, ", "));
}

std::string gpu_label(const Places& places, const std::string& node, const std::string& uuid) {
  const GpuInfo* const gpu = places.find(node, uuid);
  return printable(trim(fmt::format("{} {}", places.names_nodes() ? node : "",
                                    gpu != nullptr ? label_indexes({gpu->index}) : uuid)));
}

}  // namespace gputare
