#pragma once

#include "base/os/link.hpp"
#include "base/os/signals.hpp"
#include "node/keeper/screening.hpp"

namespace gputare {

/// The daemon's side of a `JoinQueue`. It keeps a ticket, leases and a waiter's flag in the node's state
/// folder for the guest, and gives them up when the guest leaves, sends what is no `QueueCall`, or a signal
/// comes.
void stand_in_queue(Link& link, const Path& state_dir, const QueueGuest& guest, const SignalQueue& signals);

}  // namespace gputare
