#include "judge/verdict/context.hpp"

namespace gputare {

bool RunContext::weighs_on_a_phase(const Occurrence& seen, Ratio share) const {
  if (seen.span.length() <= 0s) return false;
  return std::ranges::any_of(phases.touching(seen.span), [&](const PhaseTable::Piece& piece) {
    const Seconds inside = seen.span.within(piece.span).length() * (seen.time / seen.span.length());
    return window.holds(piece.span) && inside > phases.duration_of(piece.phase) * share.value;
  });
}

std::optional<Megahertz> GpuContext::lock() const {
  const GpuSettings& ours = settings();
  return ours.locks_clock() ? ours.clock : run.policy.expected_clock;
}

Megahertz GpuContext::tolerance(Megahertz target) const {
  // An AMD GPU lists a few levels that lie far apart, and runs at any clock between them.
  if (info.vendor == Vendor::amd) return target * thresholds().lock_tolerance_amd.value;
  return std::max(target * thresholds().lock_tolerance_nvidia.value, info.clock_step.value_or(Megahertz{0}));
}

bool GpuContext::is_fixed_power() const {
  const GpuSettings& ours = settings();
  if (ours.power_limit) return true;
  if (ours.named_clock) return ours.named_clock == NamedClock::max;
  const auto locked = lock();
  return !locked || (info.top_clock && *locked >= *info.top_clock);
}

// NVIDIA's data-centre GPUs reach their top clock. The others stop at a voltage limit, 10 to 20% below it.
bool GpuContext::boosts_under_max() const {
  if (info.vendor != Vendor::nvidia || settings().named_clock != NamedClock::max) return false;
  return std::ranges::any_of(std::array{"GeForce", "RTX", "Quadro", "TITAN", "GB10"},
                             [&](const char* brand) { return info.name.find(brand) != std::string::npos; });
}

bool GpuContext::runs_free() const {
  // A low memory clock goes only with low graphics clocks.
  if (own_lock && own_lock->settings.memory_clock && !boosts_under_max()) return false;
  return boosts_under_max() || (!lock() && !settings().locks_clock());
}

bool speaks_for_part(const Tick& tick, const Window& part) {
  if (part.period(tick.at) == Period::during) return true;
  const auto passed = part.touching({tick.since, tick.at});
  return tick.weight > 0s && tick.period == Period::during && !passed.empty() &&
         passed.back().first > tick.since;
}

}  // namespace gputare
