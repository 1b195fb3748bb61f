#pragma once

#include "commands/health/answer.hpp"
#include "commands/health/options.hpp"

namespace gputare::health {

/// `gputare check`. It returns by --timeout, counted from `start`.
Answer check_node(const CheckOptions& options, Time start);

/// Reports UNKNOWN, for an error that comes before any GPU is read.
Answer refuse_check(const Error& error, bool as_json);

}  // namespace gputare::health
