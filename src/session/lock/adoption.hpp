#pragma once

#include <string>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// The locks on these GPUs that a run takes over as they are. It is an error to want other settings on
/// such a GPU, or on one that a run around us has lent.
Result<std::vector<AppliedLock>> adopt_locks(const Reservation& reservation, const Hello& hello,
                                             const std::vector<std::string>& gpus, const GpuSettings& wanted);

/// Makes the user's own standing locks on these GPUs again: to ask for a setting always makes it.
Result<> renew_own_locks(Supervisor& supervisor, const Options& options, const Reservation& reservation,
                         const std::vector<std::string>& gpus);

/// A lock as a setting, since NVIDIA's driver would not tell of it.
SettingsRead as_setting(const SeenLock& lock);

}  // namespace gputare
