#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "record/logs/logged_gpus.hpp"
#include "record/model/event.hpp"

namespace gputare::logs {

/// What a record says ahead of its samples, and a log only shows in its rows.
struct Survey {
  LogSource source;
  Tool tool = Tool::nvidia_smi;
  LoggedGpus gpus;
  std::optional<std::string> driver;
  /// Of the first row.
  Seconds start{0};
  /// How far apart one GPU's rows are. Nothing without times, or with one row.
  std::optional<Seconds> interval;
  bool has_profiling = false;
  /// Of the first rows' readings, so the same however the log was saved.
  std::uint64_t fingerprint = 0;
};

/// Reads the first lines of a log. It refuses one that has no rows, or whose rows are ambiguous.
Result<Survey> survey_start(std::string_view lines, const std::optional<Layout>& listed);

/// An error, if so many lines could not be read that the rest cannot speak for the log.
Result<> check_legible(const RowReader& reader);

Error too_many_gpus();

}  // namespace gputare::logs
