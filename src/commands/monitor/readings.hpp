#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "commands/monitor/latest_state.hpp"

// A GPU's readings as plain numbers, for the tables of both sets of names.

namespace gputare::monitor {

using ReadNumber = Reading<double> (*)(const Watched&);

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
Reading<double> of_sample(const Watched& gpu) {
  return scaled(gpu.sample.*Member);
}

template <auto Member>
Reading<double> of_health(const Watched& gpu) {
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
