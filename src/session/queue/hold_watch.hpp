#pragma once

#include <optional>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// A run's own watch on its hold, while CMD runs. It shows others when the GPUs were last in use, and says
/// when they must be given up.
class HoldWatch {
 public:
  HoldWatch(Reservation& reservation, const Options& options);

  /// Why the hold is over, if it is. `indexes` are the GPUs that the run watches.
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
