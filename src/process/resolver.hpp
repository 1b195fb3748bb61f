#pragma once

#include <map>
#include <vector>

#include "model/gpu.hpp"
#include "model/process.hpp"
#include "os/files.hpp"

namespace gputare {

/// Adds what /proc knows to one GPU's process lists. Facts are read at first sight and kept while the
/// driver lists the process, which may be well after its death.
class ProcessResolver {
 public:
  /// `driver_pids_are_foreign`: the driver's PIDs belong to a namespace that `procfs` does not show.
  ProcessResolver(Path procfs, bool driver_pids_are_foreign)
      : procfs_(std::move(procfs)), driver_pids_are_foreign_(driver_pids_are_foreign) {}

  void resolve(std::vector<GpuProcess>& processes);

 private:
  void look_up(GpuProcess& process) const;

  Path procfs_;
  bool driver_pids_are_foreign_;
  std::map<int, ProcessFacts> known_;
};

/// How many descendants of the lead, this process and its own aside, hold that vendor's device open.
int count_device_holders(int lead_pid, Vendor vendor);

}  // namespace gputare
