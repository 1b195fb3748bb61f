#pragma once

#include <optional>

#include "record/model/validation.hpp"

namespace gputare::validate {

/// The clock, by the kernel's own count of cycles and the GPU's own timer.
std::optional<Megahertz> true_clock(const LoadApplied& load);

struct PipeShare {
  /// The work that the kernels counted, over the pipe's peak. Where that is not known, their share of the
  /// time.
  double counted;
  /// The least that a healthy counter shows for it.
  double floor;
};

/// What the tensor, FP64, FP32 or FP16 counter should show.
PipeShare pipe_share(Field field, const LoadApplied& load, const LoadOpened& worker);

}  // namespace gputare::validate
