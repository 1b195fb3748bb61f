#include "sim/amdgpu/tree.hpp"

#include <cerrno>

#include "sim/amdgpu/cards.hpp"
#include "sim/amdgpu/kfd.hpp"
#include "sim/model/faults.hpp"
#include "sim/model/identity.hpp"

namespace gputare::sim::amdgpu {
namespace {

Tree whole_tree(const Node& node) {
  Tree tree{{"", Entry{}}};
  add_unclaimed_gpus(tree, node);
  if (node.driver.vendor != Vendor::amd) return tree;
  const Branch module(tree, "module/amdgpu");
  module.text("version", marked_version(node.driver) + '\n');
  module.text("initstate", "live\n");
  add_cards(tree, node);
  add_kfd(tree, node);
  return tree;
}

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "" : path.substr(0, slash);
}

}  // namespace

Branch::Branch(Tree& tree, std::string path, std::optional<unsigned> gpu)
    : tree_(tree), path_(std::move(path)), gpu_(gpu) {
  tree_.try_emplace(path_, Entry{.gpu = gpu_});
  std::string above = parent_of(path_);
  while (tree_.try_emplace(above).second) above = parent_of(above);
}

void Branch::add(const std::string& name, Entry entry) const {
  entry.gpu = gpu_;
  tree_[path_ + '/' + name] = std::move(entry);
}

void Branch::text(const std::string& name, std::string text) const {
  add(name, {.type = Entry::Type::file, .text = std::move(text)});
}

void Branch::link(const std::string& name, std::string target) const {
  add(name, {.type = Entry::Type::link, .text = std::move(target)});
}

void Branch::counter(const std::string& name, Reader reader) const {
  add(name, {.type = Entry::Type::file, .reader = reader});
}

void Branch::sensor(const std::string& name, Reader reader, Writer writer) const {
  add(name, {.type = Entry::Type::file, .reader = reader, .writer = writer, .gated = true});
}

Tree build_tree(const Node& node) {
  Tree tree = whole_tree(node);
  if (node.conditions.empty()) return tree;
  for (auto next = std::next(tree.begin()); next != tree.end();) {
    const auto& [path, entry] = *next;
    const bool lost = entry.gpu && node.condition(EventKind::lost, *entry.gpu) != nullptr;
    const bool gone =
        lost || faults_of(node, path, entry.gpu).code == ENOENT || !tree.contains(parent_of(path));
    next = gone ? tree.erase(next) : std::next(next);
  }
  return tree;
}

std::vector<std::string> possible_paths(Node node) {
  node.clients.push_back({.pid = 1, .gpus = node.all_gpus()});
  std::vector<std::string> paths;
  for (const auto& [path, entry] : whole_tree(node)) paths.push_back(path);
  return paths;
}

}  // namespace gputare::sim::amdgpu
