#include "model/policy.hpp"

namespace gputare {

std::optional<Bytes> memory_limit(const MemoryLimit& limit, const GpuInfo& gpu, bool headless) {
  if (limit.bytes) return limit.bytes;
  const bool idles_at_zero = gpu.vendor == Vendor::nvidia && headless && !gpu.shares_host_memory;
  if (!limit.share && idles_at_zero) return gibibytes(1);
  if (!gpu.memory_total) return std::nullopt;
  return *gpu.memory_total * limit.share.value_or(percent(10)).value;
}

}  // namespace gputare
