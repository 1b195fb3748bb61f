#pragma once

#include <set>
#include <string>
#include <vector>

#include "commands/slurm_hooks/context.hpp"

namespace gputare::hooks {

/// The journal's entries that concern a hook: those on the job's GPUs and, in the epilog, the job's own on
/// any GPU.
class JobLocks {
 public:
  explicit JobLocks(const HookContext& context) : context_(context) {}

  void set_gpus(std::vector<std::string> gpus) { gpus_ = std::move(gpus); }

  /// Reads the journal.
  void survey();
  [[nodiscard]] bool job_has_any() const;
  /// The job's locks that a process still holds, because the process is dying or has escaped from the job.
  [[nodiscard]] std::vector<SeenLock> held() const;

  /// Undoes the job's locks that no process holds, and abandoned ones. Each is tried once.
  void restore_due();
  void name_the_rest() const;

 private:
  [[nodiscard]] bool is_on_our_gpus(const SeenLock& lock) const;
  [[nodiscard]] bool is_the_jobs(const SeenLock& lock) const;
  [[nodiscard]] bool is_due(const SeenLock& lock) const;
  [[nodiscard]] Result<> ask_to_undo(const std::vector<SeenLock>& due) const;

  const HookContext& context_;
  std::vector<std::string> gpus_;
  std::vector<SeenLock> locks_;
  /// The locks that `restore_due` has tried, by GPU and run id.
  std::set<std::pair<std::string, std::string>> tried_;
};

}  // namespace gputare::hooks
