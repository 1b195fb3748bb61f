#pragma once

#include <optional>
#include <vector>

#include "record/model/process.hpp"

namespace gputare {

/// The agent's way to find CMD's processes, whether or not a driver lists them.
class OwnProcesses {
 public:
  /// `parent_pid` stands in for CMD under `gputare start`.
  OwnProcesses(int supervisor_pid, std::optional<int> parent_pid);

  /// Lists the descendants of the supervisor or the parent, and the steps of our Slurm job that are younger
  /// than this process. This process and its descendants are left out. Parents come first. It reads all of
  /// /proc.
  [[nodiscard]] std::vector<ProcessId> list() const;

  /// Whether a process started after this one, so that it may be part of the run.
  [[nodiscard]] bool is_young(const ProcessId& process) const { return process > self_; }

 private:
  [[nodiscard]] std::vector<ProcessId> in_later_steps() const;

  int supervisor_pid_;
  std::optional<int> parent_pid_;
  ProcessId self_;
};

}  // namespace gputare
