#pragma once

#include <functional>
#include <optional>

#include "model/event.hpp"
#include "os/files.hpp"

namespace gputare {

/// Streams a record's events. A last line that was cut off is passed over: the lack of an `end` event tells.
Result<> read_record(const Path& file, const std::function<void(const Event&)>& visit);

/// Nothing if the file does not start as a record.
std::optional<RunStarted> read_record_header(const Path& file);

}  // namespace gputare
