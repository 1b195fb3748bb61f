#pragma once

#include <optional>
#include <span>
#include <string>

#include "output/style.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// A GPU, or a whole node.
struct Spot {
  std::string node;
  std::optional<int> gpu;
};

/// Says where in a run something was seen, in few words however large the run is. Nodes are named only
/// where there are several.
class Places {
 public:
  explicit Places(const Summary& summary) : summary_(summary) {}

  [[nodiscard]] bool names_nodes() const { return summary_.nodes.size() > 1; }
  [[nodiscard]] std::span<const GpuInfo> gpus_of(const std::string& node) const;
  [[nodiscard]] const GpuInfo* find(const std::string& node, const std::string& uuid) const;

  /// "GPUs 0-7", "n[1-40] GPUs 0-7, n41 GPU 3", "57 GPUs on n[1-9,12]" or "n[1-40]", printable. Empty if
  /// there is nothing to name.
  [[nodiscard]] std::string label(std::span<const Spot> spots) const;

 private:
  const Summary& summary_;
};

/// Gives "GPU 3" or "n12 GPU 3". A GPU that the run does not know is named by its UUID.
std::string gpu_label(const Places& places, const std::string& node, const std::string& uuid);

// These two say what kept a run from starting, or from restoring its settings. What several nodes say alike
// is printed once, and after a few lines the remaining nodes are only named.

std::string render_run_blockers(std::span<const Blocker> blockers, const Places& places);
std::string render_restore_errors(const Summary& summary, const Style& style);

}  // namespace gputare
