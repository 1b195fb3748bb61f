#pragma once

#include <vector>

#include "commands/compare/command.hpp"
#include "record/logs/stored_run.hpp"

// The records and logs that `gputare report` reads.

namespace gputare {

/// `report` takes the flags of a comparison too, since it may be given one.
struct ReportOptions : CompareOptions {
  /// The columns of a log that has no header.
  std::optional<std::string> columns;
};

/// Opens records and logs as the flags say. A config file's gpus, interval and record are for runs, and are
/// left out.
class ReportInputs {
 public:
  /// Refuses flags that would write over one of `files`, or over any log.
  static Result<ReportInputs> prepare(const Invocation& invocation, const ReportOptions& options,
                                      const std::vector<Path>& files);

  [[nodiscard]] Result<logs::StoredRun> open(const Path& file) const;
  /// The file of --record.
  [[nodiscard]] const std::optional<Path>& record() const { return record_; }

 private:
  logs::LogOptions log_options_;
  std::optional<std::string> gpus_;
  std::optional<Path> record_;
  bool reads_twice_ = false;
};

Result<> save_as_record(const EventSource& log, const Path& file);

/// Whether something is being piped in, or arrives within a second.
bool standard_input_has_data();

}  // namespace gputare
