#pragma once

#include "commands/health/answer.hpp"
#include "session/config/options.hpp"

namespace gputare::health {

/// `gputare check`. It returns by --timeout, counted from `start`.
Answer check_node(const Options& options, Time start);

/// UNKNOWN, for an error that comes before any look.
Answer refuse_check(const Error& error, bool as_json);

}  // namespace gputare::health
