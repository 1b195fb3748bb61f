#pragma once

#include "base/os/link.hpp"

namespace gputare {

/// The process that loads one GPU. It takes the requests of record/model/load.hpp, one at a time but for
/// `EndLoad`. When its link closes or a signal asks it to end, it lets the queued kernels finish, and exits.
[[noreturn]] void serve_as_worker(Link link);

}  // namespace gputare
