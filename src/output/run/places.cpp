#include "output/run/places.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/node_list.hpp"
#include "base/text.hpp"
#include "output/gate.hpp"

namespace gputare {
namespace {

/// If the nodes have more different sets of GPUs than this, the GPUs are only counted.
constexpr std::size_t most_gpu_sets = 3;

constexpr std::size_t most_problems = 8;

template <class T>
using ByNode = std::map<std::string, std::vector<T>, decltype(&node_before)>;

struct FoldedProblems {
  /// Each line starts with the nodes that it concerns.
  std::vector<Error> lines;
  /// The nodes whose problems did not fit into `lines`.
  std::string further_nodes;
};

FoldedProblems fold_problems(const ByNode<Error>& problems) {
  std::map<std::pair<std::string, std::string>, std::size_t> line_of;
  std::vector<std::vector<std::string>> nodes_of_line;
  std::vector<std::string> further;
  FoldedProblems folded;
  for (const auto& [node, errors] : problems) {
    for (const Error& error : errors) {
      const std::size_t line =
          line_of.try_emplace({error.what, error.next_step}, line_of.size()).first->second;
      if (line == folded.lines.size() && line < most_problems) {
        folded.lines.push_back(error);
        nodes_of_line.emplace_back();
      }
      if (!node.empty()) (line < most_problems ? nodes_of_line[line] : further).push_back(node);
    }
  }
  for (std::size_t line = 0; line < folded.lines.size(); ++line)
    if (!nodes_of_line[line].empty())
      folded.lines[line].what.insert(0, node_list(nodes_of_line[line]) + ": ");
  folded.further_nodes = node_list(further);
  return folded;
}

std::string further_text(const FoldedProblems& folded) {
  if (folded.further_nodes.empty()) return "";
  return fmt::format("  likewise on {}: gputare report --json lists all\n", printable(folded.further_nodes));
}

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

std::string render_run_blockers(std::span<const Blocker> blockers, const Places& places) {
  if (!places.names_nodes()) return render_blockers(blockers, places.gpus_of(""));
  ByNode<Blocker> by_node{node_before};
  for (const Blocker& blocker : blockers) by_node[blocker.node.value_or("")].push_back(blocker);
  ByNode<Error> problems{node_before};
  for (const auto& [node, own] : by_node)
    for (const Blocker& line : fold_blockers(own, places.gpus_of(node)))
      problems[node].push_back({line.message, line.next_step});

  const FoldedProblems folded = fold_problems(problems);
  std::vector<Blocker> lines;
  lines.reserve(folded.lines.size());
  for (const Error& line : folded.lines) lines.push_back({.message = line.what, .next_step = line.next_step});
  return render_blockers(lines, {}) + further_text(folded);
}

std::string render_restore_errors(const Summary& summary, const Style& style) {
  if (summary.restore_errors.empty())
    return summary.restore_error ? render_error(*summary.restore_error, style) : "";
  ByNode<Error> problems{node_before};
  for (const auto& [node, error] : summary.restore_errors)
    problems[summary.nodes.size() > 1 ? node : ""].push_back(error);

  const FoldedProblems folded = fold_problems(problems);
  std::string text;
  for (const Error& line : folded.lines) text += render_error(line, style);
  return text + further_text(folded);
}

}  // namespace gputare
