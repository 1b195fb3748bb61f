#pragma once

#include <map>
#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

namespace gputare {

/// In a container, some drivers list only our processes and give no sizes, so a hidden tenant's memory
/// looks like ours until ours have gone. Only a little more watching then tells it from a slow drain.
class LingeringMemory {
 public:
  /// Before CMD starts.
  void note_opening(const NodeState& node, const std::vector<int>& indexes);
  void note(const ProcessesListed& listed);

  /// After the last look. It returns at once unless such a GPU is still above its opening level.
  [[nodiscard]] std::vector<Lingered> find(Supervisor& supervisor, const Thresholds& thresholds) const;

 private:
  struct Watched {
    int index;
    Bytes opening;
    bool lacks_sizes = false;
  };

  std::map<std::string, Watched> gpus_;
};

}  // namespace gputare
