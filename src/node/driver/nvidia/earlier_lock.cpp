#include "node/driver/nvidia/earlier_lock.hpp"

#include <algorithm>
#include <thread>

#include "node/driver/nvidia/clock_tables.hpp"

namespace gputare::nvidia {
namespace {

constexpr int steady_readings = 5;
constexpr Seconds between_readings = 100ms;
// A free GPU idles on its lowest step, or a little above it where it drives a screen.
constexpr double highest_idle_over_lowest_step = 1.5;
// The second bit says that application clocks are set, which some drivers also say of a lock.
constexpr std::uint64_t reasons_of_an_idle_gpu = ThrottleReasons::idle | 0x2;

Reading<Megahertz> clock_now(Gpu& gpu, unsigned clock) {
  return in_megahertz(gpu.read(gpu.api().clock, clock));
}

/// Only a GPU with no context has the idle bit.
bool is_idle(Gpu& gpu) {
  const auto bits = gpu.read(gpu.api().throttle_reasons);
  return bits && (*bits & ThrottleReasons::idle) != 0 && (*bits & ~reasons_of_an_idle_gpu) == 0;
}

/// A free GPU also stands on its application clock, and on its working clock for a while after its last work.
bool may_rest_there(Gpu& gpu, Megahertz clock) {
  const nvml::Functions& api = gpu.api();
  const auto application = in_megahertz(gpu.read(api.application_clock, nvml::graphics_clock));
  if (application && *application == clock) return true;
  // Where the memory has several clocks, it falls to the lowest only once the GPU has come to rest.
  if (const auto steps = read_supported_memory_clocks(gpu); steps && steps->size() > 1)
    return clock_now(gpu, nvml::memory_clock) != Reading<Megahertz>{steps->front()};
  // From driver 590 on the application clock cannot be read. From Hopper on it is the top clock by default.
  return !application && gpu.read(api.architecture).value_or(nvml::volta) < nvml::hopper;
}

bool stays_idle_at(Gpu& gpu, Megahertz clock) {
  for (int reading = 0; reading < steady_readings; ++reading) {
    std::this_thread::sleep_for(between_readings);
    if (!is_idle(gpu) || clock_now(gpu, nvml::sm_clock) != Reading<Megahertz>{clock}) return false;
  }
  return true;
}

}  // namespace

std::pair<EarlierLock, std::optional<Megahertz>> find_earlier_lock(Gpu& gpu, const GpuInfo& info) {
  const auto clock = clock_now(gpu, nvml::sm_clock);
  const auto steps = read_supported_clocks(gpu, std::nullopt);
  if (!clock || !steps) return {EarlierLock::possible, std::nullopt};
  if (*clock <= steps->front()) return {EarlierLock::unseen, std::nullopt};
  // An idle T4 reads its top clock with no lock. Without persistence mode the GPU may have only just woken.
  const bool shown = *clock > steps->front() * highest_idle_over_lowest_step && *clock < steps->back() &&
                     std::ranges::count(*steps, *clock) > 0 && !info.display_active &&
                     gpu.read(gpu.api().persistence_mode).value_or(0) == nvml::enabled && is_idle(gpu) &&
                     !may_rest_there(gpu, *clock) && stays_idle_at(gpu, *clock);
  if (!shown) return {EarlierLock::possible, std::nullopt};
  return {EarlierLock::shown, *clock};
}

}  // namespace gputare::nvidia
