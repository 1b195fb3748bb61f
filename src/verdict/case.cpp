#include "verdict/case.hpp"

namespace gputare {

std::optional<Megahertz> GpuCase::lock() const {
  const GpuSettings ours = settings();
  return ours.locks_clock() ? ours.clock : run.policy.expected_clock;
}

Megahertz GpuCase::tolerance(Megahertz target) const {
  // An AMD GPU lists a few levels that lie far apart, and runs at any clock between them.
  if (info.vendor == Vendor::amd) return target * thresholds().lock_tolerance_amd.value;
  return std::max(target * thresholds().lock_tolerance_nvidia.value, info.clock_step.value_or(Megahertz{0}));
}

bool GpuCase::is_fixed_power() const {
  const GpuSettings ours = settings();
  if (ours.power_limit) return true;
  if (ours.named_clock) return ours.named_clock == NamedClock::max;
  const auto locked = lock();
  return !locked || (info.top_clock && *locked >= *info.top_clock);
}

}  // namespace gputare
