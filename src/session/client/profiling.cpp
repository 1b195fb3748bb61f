#include "session/client/profiling.hpp"

#include <algorithm>

namespace gputare {
namespace {

// A DCGM engine of our own starts in several calls, for one GPU after the other.
constexpr int patiences_for_profiling = 3;
constexpr Seconds profile_window = 500ms;
constexpr Seconds longest_wait_for_counters = 3s;

bool is_pending(const Reading<double>& value) {
  return value.is(Missing::not_read) || value.is(Missing::stale);
}

}  // namespace

Result<> start_profiling(Lead& lead, const Options& options, Profile wanted) {
  return lead.ask(std::move(wanted), options.driver_timeout * patiences_for_profiling,
                  Lead::Interruptible::yes);
}

std::map<std::string, Profiled> profile_once(Lead& lead, const Options& options,
                                             const std::vector<std::string>& gpus) {
  std::map<std::string, Profiled> found;
  lead.on_event = [&](const Event& event, const GpuState* sampled) {
    if (const auto* const opened = std::get_if<ProfilingOpened>(&event.body))
      found[opened->gpu].opened = *opened;
    if (sampled == nullptr || !found.contains(sampled->info.uuid)) return;
    for (const Metric& metric : profiling_metrics)
      if (const auto value = metric.get(sampled->sample); !value.is(Missing::not_read))
        metric.set(found[sampled->info.uuid].values, value);
  };
  const auto lacks_a_value = [&](const auto& gpu) {
    return std::ranges::any_of(
        profiling_metrics, [&](const Metric& metric) { return is_pending(metric.get(gpu.second.values)); });
  };

  lead.send(Watch{.gpus = gpus, .interval = profile_window / 2, .list_interval = 1h});
  const auto started = start_profiling(lead, options, {gpus, all_profiling_fields(), profile_window});
  const Time deadline = after(BootClock::now(), longest_wait_for_counters);
  while (std::ranges::any_of(found, lacks_a_value) && lead.can_go_on() && BootClock::now() < deadline)
    lead.pump(deadline);
  lead.on_event = nullptr;
  for (const auto& gpu : gpus)
    if (!started)
      found.try_emplace(gpu,
                        Profiled{{.gpu = gpu, .error = lead.hung_call({gpu}, 0s).value_or(started.error())}});
  return found;
}

}  // namespace gputare
