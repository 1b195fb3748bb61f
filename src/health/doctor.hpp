#pragma once

#include "config/layers.hpp"
#include "health/answer.hpp"
#include "report/style.hpp"

namespace gputare::health {

/// `gputare doctor`. It changes nothing, and returns by --timeout, counted from `start`.
Result<Answer> diagnose(const Flags& flags, const Style& style, Time start);

}  // namespace gputare::health
