#pragma once

#include <functional>

#include "base/result.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Gets each of a run's events once.
using OnEvent = std::function<void(const Event&)>;

/// Streams the events of a record or a log, from the first, each time that it is called.
using EventSource = std::function<Result<>(const OnEvent&)>;

}  // namespace gputare
