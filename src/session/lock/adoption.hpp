#pragma once

#include <string>
#include <vector>

#include "record/model/gpu_state.hpp"
#include "session/client/supervisor.hpp"
#include "session/queue/reservation.hpp"

namespace gputare {

/// Decides which locks on these GPUs a run takes over as they are. It fails if the run wants other settings
/// on such a GPU, or on a GPU that an enclosing run has lent it.
Result<std::vector<AppliedLock>> adopt_locks(const Reservation& reservation, const Hello& hello,
                                             const std::vector<std::string>& gpus, const GpuSettings& wanted);

/// Makes the user's own standing locks on these GPUs again, so that asking for a setting always makes it.
Result<> renew_own_locks(Supervisor& supervisor, const Options& options, const Reservation& reservation,
                         const std::vector<std::string>& gpus);

/// Describes a lock as a setting for the record, since NVIDIA's driver does not report locked clocks.
SettingsRead as_setting(const SeenLock& lock);

}  // namespace gputare
