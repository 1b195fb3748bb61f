#pragma once

#include <string>
#include <vector>

#include "run/lead.hpp"

namespace gputare {

/// Puts back what dead runs left on these GPUs, and says so. Returns the GPUs that had something.
Result<std::vector<std::string>> recover_leftovers(Lead& lead, const Options& options,
                                                   const std::vector<std::string>& gpus);

/// The locks of other runs on these GPUs, as settings, since NVIDIA's driver would not tell.
std::vector<SettingsRead> others_locks(const Options& options, const std::vector<std::string>& gpus);

/// A run's lock, from the lead's side. The keeper makes and undoes it. If the keeper has gone, the journal
/// says what it left.
class ClockLock {
 public:
  ClockLock(Lead& lead, const Options& options, std::string run_id)
      : lead_(lead), options_(options), run_id_(std::move(run_id)) {}

  Result<> lock(const std::vector<std::string>& gpus, Megahertz clock);
  /// Get the keeper's events.
  void note(const Locked& locked) { locks_ = locked.locks; }
  void note(const Released& released) { keepers_word_ = released; }

  /// Call it on every path once `lock` has been, whether or not that worked. No signal cuts it short.
  Result<> release();

 private:
  [[nodiscard]] std::vector<std::string> journalled(bool only_held) const;
  Result<> clean_up_after_loss();
  [[nodiscard]] std::string mend(const std::vector<std::string>& gpus) const;

  Lead& lead_;
  const Options& options_;
  std::string run_id_;
  std::vector<std::string> gpus_;
  std::vector<AppliedLock> locks_;
  std::optional<Released> keepers_word_;
};

}  // namespace gputare
