#pragma once

#include "record/model/event_source.hpp"

namespace gputare::logs {

/// Runs `source` on a thread of its own, a bounded way ahead of `visit`, which stays on the caller's.
Result<> read_ahead(const EventSource& source, const OnEvent& visit);

}  // namespace gputare::logs
