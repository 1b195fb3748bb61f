#include "record/model/policy.hpp"

#include <algorithm>

namespace gputare {

namespace {

std::optional<Bytes> chosen_limit(const MemoryLimit& limit, const GpuInfo& gpu, bool headless) {
  if (limit.bytes) return limit.bytes;
  const bool idles_at_zero = gpu.vendor == Vendor::nvidia && headless && !gpu.shares_host_memory;
  if (!limit.share && idles_at_zero) return gibibytes(1);
  if (!gpu.memory_total) return std::nullopt;
  return *gpu.memory_total * limit.share.value_or(percent(10)).value;
}

}  // namespace

bool names_containers(const Policy& policy) {
  const auto is_of_a_container = [](const ProcessPattern& pattern) { return pattern.container.has_value(); };
  return std::ranges::any_of(policy.own, is_of_a_container) ||
         std::ranges::any_of(policy.ignore, is_of_a_container);
}

std::optional<Bytes> memory_limit(const MemoryLimit& limit, const GpuInfo& gpu, bool headless) {
  const auto chosen = chosen_limit(limit, gpu, headless);
  // Such a GPU never reads 0, so a lower limit would never be met.
  return chosen && gpu.memory_includes_reserve ? std::max(*chosen, idle_memory(gpu)) : chosen;
}

}  // namespace gputare
