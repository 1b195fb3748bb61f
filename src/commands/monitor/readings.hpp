#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "record/model/gpu_state.hpp"

// A GPU's readings as plain numbers, for the tables of gputare's and of DCGM's metric names.

namespace gputare::monitor {

/// Returns nothing if the GPU opened, the driver has not lost it since, and it still gives some reading.
std::optional<Error> why_absent(const GpuState& gpu);
inline bool is_present(const GpuState& gpu) { return !why_absent(gpu); }

/// Whether the driver tells the agent of this GPU's Xid errors.
bool reports_xids(const GpuInfo& gpu);

using ReadNumber = Reading<double> (*)(const GpuState&);

template <class T>
Reading<double> scaled(const Reading<T>& reading, double factor = 1) {
  if (!reading) return reading.error();
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(*reading) * factor;
  } else {
    return to_number(*reading) * factor;
  }
}

template <auto Member>
Reading<double> of_sample(const GpuState& gpu) {
  return scaled(gpu.readings.*Member);
}

template <auto Member>
Reading<double> of_health(const GpuState& gpu) {
  return scaled(gpu.health.*Member);
}

/// One metric that has a series for each GPU that is up.
struct GpuMetric {
  std::string_view name;
  std::string_view help;
  ReadNumber read;
  double factor = 1;
};

}  // namespace gputare::monitor
