#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "node/process/procfs.hpp"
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

/// Tracks CMD's processes, in our own /proc. Unlike `OwnProcesses`, it reads each process on the host only
/// once, when that process is new.
class Family {
 public:
  /// The supervisor's later children are members, and so are the later steps of the Slurm job.
  Family(int supervisor_pid, std::optional<std::string> slurm_job);

  /// Adds a process that is running already, with its descendants.
  void adopt(int pid);
  /// Adds the members that have started since the last call, and returns them.
  std::set<int> refresh();

  [[nodiscard]] const std::set<int>& members() const { return members_; }

 private:
  enum class Kinship { member, unrelated, undecided };

  [[nodiscard]] Kinship kinship_of(const ProcessStat& process) const;

  int supervisor_pid_;
  std::optional<std::string> slurm_job_;
  /// Every process of the last listing, in order.
  std::vector<int> known_;
  std::set<int> members_;
};

/// The process that goes on with the script once we have returned. That is not always our parent: a wrapper
/// such as timeout, or the subshell of a $(...), ends when we do.
int calling_shell();

}  // namespace gputare
