#pragma once

#include "base/os/files.hpp"
#include "record/logs/log_events.hpp"

namespace gputare::logs {

/// The operand that stands for standard input.
inline constexpr const char* standard_input = "-";

/// A record or a log, from a file or a pipe.
struct StoredRun {
  EventSource read;
  bool is_log = false;
  /// `read` may be called more than once.
  bool can_be_read_again = true;
};

/// Opens a record or a log, and tells the two apart by their content. With `keep`, what comes through a pipe
/// is first copied to a temporary file, so that it can be read again.
Result<StoredRun> open_stored_run(const Path& file, LogOptions options, bool keep);

/// Whether the path is a plain file that starts as a tool's log does.
bool is_a_log(const Path& file);

}  // namespace gputare::logs
