#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/os/files.hpp"
#include "node/process/sandbox_holders.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// Adds what /proc knows to one GPU's process lists. Facts are read at first sight and kept while the
/// driver lists the process, which may be well after its death.
class ProcessResolver {
 public:
  /// `driver_pids_are_foreign` means that the driver's PIDs belong to a namespace that `procfs` does not
  /// show.
  ProcessResolver(Path procfs, bool driver_pids_are_foreign);

  /// Resolves this GPU's lists. `sees_host_pids` means that `procfs` is the host's, or has been given as
  /// that.
  ProcessResolver(const Path& procfs, const GpuInfo& gpu, bool sees_host_pids);

  void resolve(std::vector<GpuProcess>& processes);

 private:
  void look_up(GpuProcess& process) const;

  [[nodiscard]] bool was_given_out_lately(int pid) const;

  Path procfs_;
  std::optional<int> latest_pid_at_start_;
  bool driver_pids_are_foreign_;
  std::optional<SandboxHolders> sandbox_;
  std::map<int, Shared<ProcessFacts>> known_;
};

}  // namespace gputare
