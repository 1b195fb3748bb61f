#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/names.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

// What a benchmark says of itself: its own metrics (--metric), and which part of its run counts.

namespace gputare {

enum class Better { lower, higher };

constexpr auto names(Better /*tag*/) {
  return std::to_array<Named<Better>>({{Better::lower, "lower"}, {Better::higher, "higher"}});
}

/// What a metric's `better` rests on, weakest first.
enum class Grounds { none, wording, flag };

constexpr auto names(Grounds /*tag*/) {
  return std::to_array<Named<Grounds>>(
      {{Grounds::none, "none"}, {Grounds::wording, "wording"}, {Grounds::flag, "flag"}});
}

/// What a metric's `error` is about, where the file or the output was read without trouble.
enum class Flaw { no_time, unfinished_work };

constexpr auto names(Flaw /*tag*/) {
  return std::to_array<Named<Flaw>>({{Flaw::no_time, "no-time"}, {Flaw::unfinished_work, "unfinished-work"}});
}

struct Metric {
  std::string name;
  /// The value is finite. If there is none, `error` says why.
  std::optional<double> value;
  /// The unit is empty unless the result file or the output tells it.
  std::string unit;
  Better better = Better::lower;
  /// If there is a value too, the error tells of work that was left undone, such as requests that a server
  /// failed.
  std::optional<Error> error;
  Grounds grounds = Grounds::none;
  std::optional<Flaw> flaw;
  /// How many requests the metric covers, where a serving benchmark counts them.
  std::optional<double> completed_requests;
  /// The user gave the metric its name in --metric, so it is no case that a suite may lose. Older records do
  /// not say.
  std::optional<bool> is_named;
};

inline bool left_work_undone(const Metric& metric) {
  return metric.error && (metric.value || metric.flaw == Flaw::unfinished_work);
}

/// The first sign of work that was left undone.
inline std::optional<Error> warning_in(std::span<const Metric> metrics) {
  for (const Metric& metric : metrics)
    if (left_work_undone(metric)) return metric.error;
  return std::nullopt;
}

/// The benchmark's metrics. This event comes after CMD has ended.
struct MetricsRead {
  static constexpr std::string_view tag = "metrics";

  std::vector<Metric> metrics;
};

/// What a window's place in time rests on.
enum class WindowBasis {
  times,      // the result tells when it started and ended
  date,       // its duration, back from the whole second in which it was saved
  file_time,  // its duration, back from when its file was written
};

constexpr auto names(WindowBasis /*tag*/) {
  return std::to_array<Named<WindowBasis>>(
      {{WindowBasis::times, "times"}, {WindowBasis::date, "date"}, {WindowBasis::file_time, "file-time"}});
}

/// How far off such a window may lie, if the benchmark saved its result as soon as it had finished. Some file
/// systems keep times in whole seconds too.
constexpr Seconds uncertainty_of(WindowBasis basis) { return basis == WindowBasis::times ? 0s : 1s; }

/// The Unix times that CMD wrote for --window, or why there are none. This event comes after CMD has ended.
struct WindowRead {
  static constexpr std::string_view tag = "window";

  std::optional<Seconds> from;
  std::optional<Seconds> to;
  std::optional<Error> error;
  WindowBasis basis = WindowBasis::times;
  /// The tokens that a serving benchmark received in that time, with what it says of failed requests.
  std::optional<Metric> output_tokens;
};

/// The part of a run that the user wants judged. With no member set, it is all of it.
struct PartWanted {
  std::optional<std::string> phase;
  /// The part's ends, as Unix times.
  std::optional<Seconds> from;
  std::optional<Seconds> to;
  /// --window as it was typed. The record's `WindowRead` has the times.
  std::optional<std::string> window;
  /// The part's ends, counted from CMD's start, in place of `from` and `to`.
  std::optional<Seconds> from_elapsed;
  std::optional<Seconds> to_elapsed;
  /// These are judged together with `phase`, and mean nothing without it.
  std::vector<std::string> other_phases;
};

}  // namespace gputare
