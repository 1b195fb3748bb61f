#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/model/event.hpp"

// A window keeps every one of its samples, a column of text for each metric, so the rules need not know of
// it. docs/reference/record.md gives the notation.

namespace gputare {

constexpr int most_samples_in_window = 1000;

struct TimedSample {
  Time time;
  Sample sample;
};

/// From 1 to `most_samples_in_window` samples, in order of time. Values are rounded to their metric's
/// resolution, but no counter's first or last.
SampleWindow pack(std::string gpu, std::span<const TimedSample> samples);

/// `last` is the event's time. Nothing if the window is malformed.
std::optional<std::vector<TimedSample>> unpack(const SampleWindow& window, Time last);

/// Its parts, for a reader that wants only some metrics. `row` is a place in `telemetry_fields`.
std::optional<std::vector<Time>> unpack_times(const SampleWindow& window, Time last);
std::optional<std::vector<Reading<double>>> unpack_column(const SampleWindow& window, std::size_t row);

}  // namespace gputare
