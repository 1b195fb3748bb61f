#include "output/conditions_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

using Group = std::vector<const GpuSummary*>;

template <class T>
bool within(const std::optional<T>& a, const std::optional<T>& b, double distance) {
  return a && b ? std::abs(a->value - b->value) <= distance : !a && !b;
}

bool ran_alike(const GpuSummary& a, const GpuSummary& b) {
  const double clock_distance = a.clock_median ? a.clock_median->value * 0.03 : 0;
  return a.info.name == b.info.name && a.lock == b.lock && a.settings == b.settings &&
         a.application_xids == b.application_xids && within(a.clock_median, b.clock_median, clock_distance) &&
         within(a.busy_mean, b.busy_mean, 0.25);
}

/// Gives "352 W" or "352-360 W", or nothing if no GPU has the value.
template <class T>
std::optional<std::string> range_of(const Group& group, std::optional<T> GpuSummary::* member) {
  std::vector<T> values;
  for (const GpuSummary* gpu : group)
    if (gpu->*member) values.push_back(*(gpu->*member));
  if (values.empty()) return std::nullopt;
  std::string low = to_text(std::ranges::min(values));
  const std::string high = to_text(std::ranges::max(values));
  if (low == high) return low;
  const auto unit_at = std::min(low.find_first_of(" %"), low.size());
  return high.ends_with(low.substr(unit_at)) ? low.substr(0, unit_at) + "-" + high : low + " to " + high;
}

std::string lock_text(const GpuSummary& gpu, const std::string& clock) {
  if (!gpu.lock)
    return gpu.settings.named_clock ? fmt::format(" (locked at {})", name_of(*gpu.settings.named_clock)) : "";
  if (gpu.info.vendor == Vendor::amd) return fmt::format(" (ceiling {:.0f})", gpu.lock->value);
  return to_text(*gpu.lock) == clock ? " (locked)" : fmt::format(" (lock {:.0f})", gpu.lock->value);
}

/// A median hides a clock that changed in mid-run, which no rule covers where there is no lock.
std::string spread_text(const GpuSummary& gpu) {
  constexpr double wide = 0.9;
  if (gpu.lock || gpu.settings.locks_clock() || !gpu.clock_min || !gpu.clock_max ||
      *gpu.clock_min >= *gpu.clock_max * wide)
    return "";
  return fmt::format(" (from {:.0f} to {:.0f})", gpu.clock_min->value, gpu.clock_max->value);
}

/// The settings other than the clock, which the line shows already.
std::string other_settings_text(GpuSettings settings) {
  settings.clock.reset();
  settings.named_clock.reset();
  return settings.any() ? "; set: " + to_text(settings) : "";
}

ConditionsLine describe(const Group& group) {
  const GpuSummary& first = *group.front();
  std::vector<std::string> metrics;
  if (const auto clock = range_of(group, &GpuSummary::clock_median))
    metrics.push_back(*clock + lock_text(first, *clock) + spread_text(first));
  if (const auto busy = range_of(group, &GpuSummary::busy_mean)) metrics.push_back(*busy + " busy");
  if (const auto power = range_of(group, &GpuSummary::power_mean)) metrics.push_back(*power);
  if (const auto heat = range_of(group, &GpuSummary::temperature_peak)) metrics.push_back(*heat);
  if (const auto memory = range_of(group, &GpuSummary::memory_peak)) metrics.push_back(*memory + " used");
  if (metrics.empty()) metrics.emplace_back("no readings");
  for (const int xid : first.application_xids)
    metrics.push_back(fmt::format("Xid {} (a program's fault)", xid));

  std::vector<Spot> spots;
  for (const GpuSummary* gpu : group) spots.push_back({gpu->node, gpu->info.index});
  const std::string address = group.size() == 1 && first.info.pci_address
                                  ? fmt::format(" ({})", to_text(*first.info.pci_address))
                                  : "";
  return {std::move(spots), printable(fmt::format("{}{}: {}{}", first.info.name, address, join(metrics, ", "),
                                                  other_settings_text(first.settings)))};
}

}  // namespace

std::vector<ConditionsLine> describe_conditions(std::span<const GpuSummary> gpus) {
  std::vector<Group> groups;
  for (const GpuSummary& gpu : gpus) {
    const auto group =
        std::ranges::find_if(groups, [&](const Group& alike) { return ran_alike(*alike.front(), gpu); });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(&gpu);
  }
  std::vector<ConditionsLine> lines(groups.size());
  std::ranges::transform(groups, lines.begin(), [](const Group& group) { return describe(group); });
  return lines;
}

}  // namespace gputare
