#include "node/process/managed_memory.hpp"

#include <cstdint>
#include <string>

#include "base/text.hpp"

namespace gputare {
namespace {

/// This is enough for the 65,530 mappings that a process may have by default.
constexpr std::size_t longest_maps = std::size_t{8} << 20U;

}  // namespace

Bytes mapped_managed_memory(const Path& procfs, int pid) {
  Bytes total{0};
  const auto maps = read_file(procfs / std::to_string(pid) / "maps", longest_maps);
  if (!maps) return total;
  for (const std::string_view line : split(*maps, '\n')) {
    if (!line.ends_with("/dev/nvidia-uvm")) continue;
    const auto range = split(line.substr(0, line.find(' ')), '-');
    const auto first = parse_integer<std::uint64_t>(range.front(), 16);
    const auto end = parse_integer<std::uint64_t>(range.back(), 16);
    if (first && end && *first < *end) total += Bytes{static_cast<double>(*end - *first)};
  }
  return total;
}

}  // namespace gputare
