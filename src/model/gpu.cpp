#include "model/gpu.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {

Bytes idle_memory(const GpuInfo& gpu) {
  // NVML's old memory call counts the driver's reserve, 100 to 950 MiB. An idle Instinct uses about 300 MiB.
  if (gpu.memory_includes_reserve) return gibibytes(1);
  return mebibytes(gpu.vendor == Vendor::amd ? 512 : 64);
}

std::string label(const GpuInfo& gpu) {
  if (!gpu.pci_address) return fmt::format("GPU {}", gpu.index);
  return fmt::format("GPU {} ({})", gpu.index, to_text(*gpu.pci_address));
}

std::string label_indexes(std::vector<int> indexes) {
  std::ranges::sort(indexes);
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < indexes.size(); first = ++last) {
    while (last + 1 < indexes.size() && indexes[last + 1] == indexes[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(indexes[first])
                                   : fmt::format("{}-{}", indexes[first], indexes[last]));
  }
  return (indexes.size() == 1 ? "GPU " : "GPUs ") + join(ranges, ",");
}

}  // namespace gputare
