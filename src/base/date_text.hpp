#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace gputare {

/// Reads dates with the year first, as nvidia-smi and ISO 8601 write them: 2026/08/03 20:44:32.836,
/// 2026-08-03T20:44:32+02:00, 20260803 20:44 or 2026-08-03. A date without a zone is in this host's zone.
class DateReader {
 public:
  /// Returns the Unix time.
  std::optional<Seconds> read(std::string_view text);

 private:
  /// The year, the month, the day and the hour.
  using Hour = std::array<int, 4>;

  std::optional<Seconds> read_any(std::string_view text);
  Seconds local_start_of(const Hour& hour);

  /// The last hour and minute are cached, because asking for the zone's offset costs more than reading the
  /// rest of a log's row.
  Hour cached_hour_{};
  Seconds cached_start_{0};
  std::string cached_minute_;
  std::optional<Seconds> minute_start_;
};

/// "2026-08-03 20:44:32 UTC". The text is empty for a time before 1970, or thousands of years ahead.
std::string utc_text(Seconds unix_time);

/// The time since midnight of 20:44:32.836 or 20:44.
std::optional<Seconds> parse_time_of_day(std::string_view text);

}  // namespace gputare
