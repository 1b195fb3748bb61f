#pragma once

#include <optional>

#include "record/logs/layout.hpp"
#include "record/logs/text_input.hpp"
#include "record/model/event.hpp"

namespace gputare::logs {

/// What the user says of a log.
struct LogOptions {
  /// The layout that --columns gives.
  std::optional<Layout> layout;
  /// The time between the rows of a log that has no times.
  std::optional<Seconds> interval;
  /// The policy that the `run` event will carry.
  Policy policy;
};

/// Streams a log as the events of a record. `input` is at its first block.
Result<> read_log(TextInput& input, const LogOptions& options, const OnEvent& visit);

}  // namespace gputare::logs
