#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "record/model/gpu.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// A gVisor sandbox is one process to the GPU's driver, which lists all of its use under one PID. But its
/// /proc shows every process inside, so those that hold the GPU's device open can stand in for that entry.
class SandboxHolders {
 public:
  SandboxHolders(Path procfs, const GpuInfo& gpu);

  /// Afterwards `pid_is_local` is set on each entry whose PID is the sandbox's own.
  void tell_apart(std::vector<GpuProcess>& listed);

 private:
  [[nodiscard]] std::vector<int> find_holders();
  [[nodiscard]] bool has_a_context(const Path& process, bool uses_cuda) const;

  Path procfs_;
  /// How the path of the GPU's device file ends.
  std::string device_;
  /// Reading a process's maps holds up its own mmap calls, so one that has shown a context is not read again.
  std::set<ProcessId> confirmed_;
  /// The PID of the sandbox's entry in the last list, and who stood in for it.
  int entry_pid_ = 0;
  std::vector<int> stand_ins_;
};

}  // namespace gputare
