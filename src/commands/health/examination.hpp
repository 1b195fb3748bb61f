#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "commands/health/answer.hpp"
#include "commands/health/options.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare::health {

/// Why there are no readings.
struct Unread {
  Error error;
  /// Nothing shows that the GPU or its driver is at fault: time ran out, or we may not open it.
  bool blameless = false;
};

struct ExaminedGpu {
  GpuState state;
  GpuHealth health;
  std::optional<Unread> unread;
};

/// One look at a node, with every reading that there is.
struct Examination {
  /// Empty if the drivers never answered.
  Hello hello;
  /// Those of --gpus.
  std::vector<ExaminedGpu> gpus;
  /// Set if no GPU was looked at.
  std::optional<Unread> unread;
  /// How long NVIDIA's driver took to start.
  Seconds start_time{0};
};

/// Ends by `deadline`. A GPU that hangs or is lost does not hide the others. While `may_improve` holds of
/// one, they are looked at again, for up to --empty-within.
Examination examine(CheckOptions options, const Deadline& deadline,
                    const std::function<bool(const Hello&, const ExaminedGpu&)>& may_improve = {});

}  // namespace gputare::health
