#pragma once

#include <optional>
#include <span>
#include <string>

#include "record/model/event.hpp"

// A window keeps every one of its samples, in a column of text for each telemetry field.
// docs/reference/record.md gives the notation. Whoever wants samples calls `for_each_sample`, and need not
// know whether they came alone or in a window.

namespace gputare {

constexpr int most_samples_in_window = 1000;

struct TimedSample {
  Time time;
  Sample sample;
};

/// Packs from 1 to `most_samples_in_window` samples, which are in order of time. Each value is rounded to its
/// field's resolution, except for the first and the last value of a counter.
SampleWindow pack(std::string gpu, std::span<const TimedSample> samples);

/// The samples of a window, or nothing if the window is malformed. `last` is the time of its event.
///
/// Each thread remembers the window that it unpacked last, so several consumers of one event share the work.
/// The samples stay valid until the thread unpacks another window.
std::optional<std::span<const TimedSample>> unpack(const SampleWindow& window, Time last);

/// The UUID of the GPU whose samples the event holds, or null if the event is of another kind.
inline const std::string* sampled_gpu(const Event& event) {
  if (const auto* const sampled = std::get_if<Sampled>(&event.body)) return &sampled->gpu;
  const auto* const window = std::get_if<SampleWindow>(&event.body);
  return window != nullptr ? &window->gpu : nullptr;
}

/// Calls `visit(time, sample)` for each sample that the event holds, in order of time. For a malformed window
/// it visits nothing, and returns false.
bool for_each_sample(const Event& event, const auto& visit) {
  if (const auto* const sampled = std::get_if<Sampled>(&event.body)) {
    visit(event.time, sampled->sample);
  } else if (const auto* const window = std::get_if<SampleWindow>(&event.body)) {
    const auto samples = unpack(*window, event.time);
    if (!samples) return false;
    for (const auto& [time, sample] : *samples) visit(time, sample);
  }
  return true;
}

}  // namespace gputare
