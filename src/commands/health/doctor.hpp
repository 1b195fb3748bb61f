#pragma once

#include "commands/health/answer.hpp"
#include "output/style.hpp"
#include "session/config/layers.hpp"

namespace gputare::health {

/// `gputare doctor`. It changes nothing, and returns by --timeout, counted from `start`.
Result<Answer> diagnose(const Flags& flags, const Style& style, Time start);

}  // namespace gputare::health
