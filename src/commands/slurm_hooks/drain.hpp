#pragma once

#include "commands/slurm_hooks/job_locks.hpp"
#include "commands/slurm_hooks/numbering.hpp"

namespace gputare::hooks {

/// Watches the devices until nothing is wrong that could pass, or the time is up, and reports what remains.
/// Meanwhile it undoes each lock that falls due and, with --kill, ends the job's processes.
void await_drain(const Context& context, const Devices& devices, JobLocks& locks);

}  // namespace gputare::hooks
