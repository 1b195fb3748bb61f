#pragma once

#include <optional>

#include "record/logs/layout.hpp"
#include "record/logs/text_input.hpp"
#include "record/model/event.hpp"

namespace gputare::logs {

/// What the user says of a log.
struct LogOptions {
  /// From --columns.
  std::optional<Layout> layout;
  /// Between the rows of a log that has no times.
  std::optional<Seconds> interval;
  /// For the `run` event.
  Policy policy;
};

/// Streams a log as the events of a record. `input` is at its first block.
Result<> read_log(TextInput& input, const LogOptions& options, const OnEvent& visit);

}  // namespace gputare::logs
