// The sysfs files of a node's AMD GPUs, apart from how they are served.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/model/node.hpp"

namespace gputare::sim::amdgpu {

using Reader = std::string (*)(const Node& node, unsigned gpu);
/// Returns 0 or an errno.
using Writer = int (*)(Node& node, unsigned gpu, std::string_view text);

struct Entry {
  enum class Type : std::uint8_t { folder, file, link };
  Type type = Type::folder;
  std::optional<unsigned> gpu;
  /// A link's target, or a file's text if it has no reader.
  std::string text;
  Reader reader = nullptr;
  Writer writer = nullptr;
  /// It asks the firmware, so it fails while the GPU sleeps or resets.
  bool gated = false;

  std::string read(const Node& node) const { return reader != nullptr ? reader(node, *gpu) : text; }
};

/// By path below /sys, so that a folder comes before what it holds. The root is "".
using Tree = std::map<std::string, Entry>;

/// Adds entries below one folder, and the folders that lead to them.
class Branch {
 public:
  Branch(Tree& tree, std::string path, std::optional<unsigned> gpu = std::nullopt);

  Branch folder(const std::string& name) const { return {tree_, path_ + '/' + name, gpu_}; }
  void text(const std::string& name, std::string text) const;
  void link(const std::string& name, std::string target) const;
  void counter(const std::string& name, Reader reader) const;
  void sensor(const std::string& name, Reader reader, Writer writer = nullptr) const;

  const std::string& path() const { return path_; }

 private:
  void add(const std::string& name, Entry entry) const;

  Tree& tree_;
  std::string path_;
  std::optional<unsigned> gpu_;
};

/// The tree until the node's next change, less what is lost or made to vanish.
Tree build_tree(const Node& node);

/// The paths that the node has, or would have with one more process.
std::vector<std::string> possible_paths(Node node);

}  // namespace gputare::sim::amdgpu
