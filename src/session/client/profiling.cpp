#include "session/client/profiling.hpp"

#include <algorithm>

namespace gputare {
namespace {

// An embedded DCGM engine starts in several calls, for one GPU after the other.
constexpr int patiences_for_profiling = 3;
constexpr Seconds profile_window = 500ms;
constexpr Seconds longest_wait_for_counters = 3s;

bool is_pending(const Reading<double>& value) {
  return value.is(Missing::not_read) || value.is(Missing::stale);
}

}  // namespace

Result<> start_profiling(Supervisor& supervisor, const Options& options, Profile wanted) {
  return supervisor.ask(std::move(wanted), options.driver_timeout * patiences_for_profiling,
                        Supervisor::Interruptible::yes);
}

std::map<std::string, Profiled> profile_once(Supervisor& supervisor, const Options& options,
                                             const std::vector<std::string>& gpus) {
  std::map<std::string, Profiled> found;
  const Subscription events = supervisor.on_event([&](const Event& event, const GpuState* sampled) {
    if (const auto* const opened = std::get_if<ProfilingOpened>(&event.body))
      found[opened->gpu].opened = *opened;
    if (sampled == nullptr || !found.contains(sampled->info.uuid)) return;
    for (const TelemetryField& field : profiling_fields)
      if (const auto value = field.get(sampled->sample); !value.is(Missing::not_read))
        field.set(found[sampled->info.uuid].values, value);
  });
  const auto lacks_a_value = [&](const auto& gpu) {
    return std::ranges::any_of(profiling_fields, [&](const TelemetryField& field) {
      return is_pending(field.get(gpu.second.values));
    });
  };

  supervisor.send(Watch{.gpus = gpus, .interval = profile_window / 2, .list_interval = 1h});
  const auto started = start_profiling(supervisor, options, {gpus, all_profiling_fields(), profile_window});
  const Time deadline = after(BootClock::now(), longest_wait_for_counters);
  while (std::ranges::any_of(found, lacks_a_value) && supervisor.can_go_on() && BootClock::now() < deadline)
    supervisor.poll(deadline);
  for (const auto& gpu : gpus)
    if (!started)
      found.try_emplace(
          gpu, Profiled{{.gpu = gpu, .error = supervisor.hung_call({gpu}, 0s).value_or(started.error())}});
  return found;
}

}  // namespace gputare
