#include "node/driver/nvidia/clock_tables.hpp"

#include <algorithm>

namespace gputare::nvidia {
namespace {

/// `ask(&count, clocks)` fills a table. The result is ascending.
template <class Ask>
Reading<std::vector<Megahertz>> read_clock_table(const Ask& ask) {
  unsigned count = 2048;  // the longest table seen has 261 entries
  std::vector<unsigned> table(count);
  if (const nvml::Return code = ask(&count, table.data()); code != nvml::success) return why_missing(code);
  if (count == 0) return Missing::not_supported;
  if (count > table.size()) return Missing::garbled;

  std::vector<Megahertz> clocks;
  for (const unsigned entry : std::span(table).first(count)) {
    const auto clock = in_megahertz(entry);
    if (!clock) return clock.error();
    clocks.push_back(*clock);
  }
  std::ranges::sort(clocks, {}, &Megahertz::value);
  return clocks;
}

}  // namespace

Reading<std::vector<Megahertz>> read_supported_memory_clocks(const Gpu& gpu) {
  return read_clock_table([&](unsigned* count, unsigned* table) {
    return gpu.api().supported_memory_clocks(gpu.handle(), count, table);
  });
}

Reading<std::vector<Megahertz>> read_supported_clocks(const Gpu& gpu, std::optional<Megahertz> memory_clock) {
  if (!memory_clock) {
    auto memory_clocks = read_supported_memory_clocks(gpu);
    if (!memory_clocks) return memory_clocks;
    memory_clock = memory_clocks->back();
  }
  return read_clock_table([&](unsigned* count, unsigned* table) {
    return gpu.api().supported_clocks(gpu.handle(), static_cast<unsigned>(memory_clock->value), count, table);
  });
}

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks) {
  if (clocks.size() < 2) return Missing::not_supported;
  Megahertz widest{0};
  for (std::size_t upper = 1; upper < clocks.size(); ++upper)
    widest = std::max(widest, clocks[upper] - clocks[upper - 1]);
  return widest;
}

}  // namespace gputare::nvidia
