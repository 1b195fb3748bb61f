#pragma once

#include <functional>

#include "output/run/exports.hpp"

namespace gputare::output {

struct WalkedSample {
  const GpuSummary& gpu;
  /// The sample's time, counted from CMD's start.
  Seconds at;
  /// The time since that GPU's previous sample, if that is long enough to be a gap.
  std::optional<Seconds> silence;
  const Sample& sample;
};

/// The run's summary. Where no GPU was judged, as after a window that is missing, it lists all that were
/// sampled.
Summary summary_to_walk(const JudgedRun& run);

/// Reads one of the run's records again, for the samples of its judged GPUs. Those of one GPU are in order of
/// time.
Result<> walk_samples(const Summary& summary, const Timeline::Source& source,
                      const std::function<void(const WalkedSample&)>& visit);

}  // namespace gputare::output
