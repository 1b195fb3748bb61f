#pragma once

#include <optional>

#include "record/model/validation.hpp"

namespace gputare::validate {

/// By the kernel's own cycles and the GPU's own timer.
std::optional<Megahertz> true_clock(const LoadApplied& load);

struct PipeShare {
  /// The work that the kernels counted, over the pipe's peak. Where that is not known, their share of the
  /// time.
  double counted;
  /// The least that a healthy counter shows for it.
  double floor;
};

/// For the tensor, FP64, FP32 and FP16 counters.
PipeShare pipe_share(Field field, const LoadApplied& load, const LoadOpened& worker);

}  // namespace gputare::validate
