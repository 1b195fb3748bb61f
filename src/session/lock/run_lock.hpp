#pragma once

#include <string>
#include <vector>

#include "session/client/supervisor.hpp"

namespace gputare {

/// A lock that this process asks for. The keeper makes and undoes it. If the keeper has gone, the
/// journal says what it left.
class RunLock {
 public:
  RunLock(Supervisor& supervisor, const Options& options, std::string run_id)
      : supervisor_(supervisor), options_(options), run_id_(std::move(run_id)) {}

  Result<Locked> lock(const std::vector<std::string>& gpus, Until until = Until::run_ends);
  /// Makes the settings of the user's own standing lock again, which a reset of the GPU may have ended.
  Result<> make_again(const std::vector<std::string>& gpus, const GpuSettings& settings);
  /// That lock, for a later run under it. It is an error if it has ended meanwhile.
  [[nodiscard]] Result<Locked> still_held(const std::vector<std::string>& gpus) const;
  [[nodiscard]] bool was_refused() const { return refused_; }

  /// Call it once `lock` has failed, or to end a run's lock. No signal cuts it short. It may be repeated.
  Result<> release();

 private:
  Result<> ask(Request::Body request);
  [[nodiscard]] std::vector<std::string> journalled(bool only_held) const;
  Result<> release_now();
  Result<> clean_up_after_loss();
  [[nodiscard]] std::string mend(const std::vector<std::string>& gpus) const;

  Supervisor& supervisor_;
  const Options& options_;
  std::string run_id_;
  std::vector<std::string> gpus_;
  Locked locked_;
  bool refused_ = false;
  /// A daemon may keep its journal where we cannot see it.
  bool seen_in_journal_ = false;
  std::optional<Released> keepers_word_;
  std::optional<Result<>> released_;
};

}  // namespace gputare
