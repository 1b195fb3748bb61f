#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "record/model/hold.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// How long a run that is told to give way may take to notice, and to restore its settings.
constexpr Seconds time_for_a_hold_to_end = 5s;

/// Lists every standing lock, and every run's lease, oldest first. It needs no privilege, and never waits.
std::vector<Hold> survey_holds(const Path& state_dir);

/// Whether one of these GPUs has a hold that would give way to a waiter.
bool has_forgotten_hold(const Path& state_dir, const std::vector<std::string>& gpus);

/// Tells these runs to give up their GPUs and settings, and waits until they have. No process is ended.
Result<> end_holds(Supervisor& supervisor, const Options& options, const std::vector<Hold>& holds);

/// Watches a run's own hold while CMD runs. It shows other commands when the GPUs were last in use, and says
/// when the GPUs must be given up.
class HoldWatch {
 public:
  HoldWatch(Reservation& reservation, const Options& options);

  /// Returns why the hold is over, if it is. `indexes` are the GPUs that the run watches.
  std::optional<Error> check(const NodeState& node, const std::vector<int>& indexes);

 private:
  [[nodiscard]] bool is_in_use(const GpuState& gpu) const;

  Reservation& reservation_;
  const Options& options_;
  Time checked_at_ = BootClock::now();
  Time used_at_ = checked_at_;
  Time noted_at_ = checked_at_;
};

}  // namespace gputare
