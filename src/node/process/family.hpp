#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "node/process/procfs.hpp"

namespace gputare {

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
  enum class Kinship { member, stranger, undecided };

  [[nodiscard]] Kinship kinship_of(const ProcessStat& process) const;

  int supervisor_pid_;
  std::optional<std::string> slurm_job_;
  /// Every process of the last listing, in order.
  std::vector<int> known_;
  std::set<int> members_;
};

}  // namespace gputare
