#pragma once

#include <map>
#include <optional>
#include <vector>

#include "node/driver/driver.hpp"

namespace gputare {

/// Managed memory is in no process's listed size. This finds how much of one GPU's unlisted memory it can be.
class ManagedClues {
 public:
  /// `procfs` is where the listed processes are looked up.
  ManagedClues(Path procfs, Vendor vendor) : procfs_(std::move(procfs)), vendor_(vendor) {}

  /// `holders` are our processes that hold the device open, where the list's PIDs cannot be looked up.
  void add_to(ProcessesListed& listed, const Reading<Bytes>& unlisted, std::vector<int> holders,
              Device& device);

 private:
  Bytes most_managed(const ProcessesListed& listed, Bytes unlisted, Device& device);

  Path procfs_;
  Vendor vendor_;
  /// The listed processes, or else the holders, and the most that each has had mapped. A driver may list
  /// a process, and keep its memory, after its maps have gone.
  std::map<int, Bytes> mapped_;
  /// It only grows while they stay the same, so that it seldom makes a list differ from the last.
  std::optional<Bytes> managed_;
  std::optional<Bytes> unlisted_at_last_maps_;
  /// The least that the GPU has used with nobody listed.
  std::optional<Bytes> own_use_;
};

}  // namespace gputare
