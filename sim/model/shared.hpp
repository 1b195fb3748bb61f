// The node in its mapped file. The node's server is the only writer and readers take no lock, so a
// client that is stopped or killed at any moment holds nobody up.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/model/node.hpp"

namespace gputare::sim {

class SharedNode {
 public:
  /// Starts the node's clock. `calls` are the NVML functions to be counted.
  static std::optional<SharedNode> create(const std::filesystem::path& file, const Node& node,
                                          std::span<const std::string> calls);
  /// Fails if the node is gone, or was made by another version of the simulator.
  static std::optional<SharedNode> open(const std::filesystem::path& file);

  double now() const;

  /// The node at this moment. None if the server died in the middle of a change.
  std::optional<Node> read() const;
  /// For the server alone: brings the node up to this moment, and changes it.
  void write(const std::function<void(Node&)>& change);
  /// For the server alone: the same for a kernel's launch, which leaves `shape` as it is.
  void write_launch(const std::function<void(Node&)>& change);
  /// For the server alone: it changes when the files of a sysfs tree may have to.
  std::uint32_t shape() const { return shape_; }
  /// For the server alone: the node as of its last change.
  const Node& last_written() const;

  /// Take it before reading, and a change in between ends `wait_for_change` at once.
  std::uint32_t revision() const;
  void wait_for_change(std::uint32_t revision, std::chrono::duration<double> longest) const;

  void count_call(std::string_view name);
  std::map<std::string, std::uint64_t> call_counts() const;

 private:
  struct Layout;
  struct Unmap {
    void operator()(Layout* layout) const;
  };

  explicit SharedNode(Layout* layout) : layout_(layout) {}
  static Layout* map(const std::filesystem::path& file, bool create);

  std::unique_ptr<Layout, Unmap> layout_;
  std::uint32_t shape_ = 0;
};

}  // namespace gputare::sim
