#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "record/model/event.hpp"

// The lines of $GPUTARE_MARKS, which are the arguments of `gputare mark`:
//
//   [--at UNIX_TIME] [--again] [--open] NAME
//   [--at UNIX_TIME] --close NAME
//   [--at UNIX_TIME] --end
//   --value NUMBER [--unit WORD] [--better lower|higher] NAME

namespace gputare {

inline constexpr std::size_t longest_phase_name = 1024;
inline constexpr std::size_t longest_unit = 32;

struct TimedMark {
  Marked mark;
  /// The mark's own time, as a Unix time. Without one, a mark takes effect when it is read.
  std::optional<Seconds> unix_time;
};

/// A number that the benchmark reports about itself.
struct ReportedValue {
  std::string name;
  std::string number;
  std::string unit;
  std::optional<Better> better;
};

using MarkLine = std::variant<TimedMark, ReportedValue>;

/// A line that only begins like one with flags is a plain name.
MarkLine parse_mark_line(std::string_view line);
/// The line has no newline.
std::string to_text(const MarkLine& line);

/// Refuses a name that would not come out of the file as it went in.
Result<> check_phase_name(std::string_view name);

Metric metric_of(const ReportedValue& value);

}  // namespace gputare
