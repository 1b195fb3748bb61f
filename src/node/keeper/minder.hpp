#pragma once

#include "base/os/signals.hpp"
#include "record/model/message.hpp"

// Without the daemon, a standing lock that has an end, or that may have to give way, gets a process to see to
// that. It opens the driver only in short-lived children, so that it never keeps a GPU from being reset.

namespace gputare {

void start_minder(const Mind& orders);

/// Returns once the lock has ended, or a signal has come.
void mind_lock(const Mind& orders, SignalQueue& signals);

}  // namespace gputare
