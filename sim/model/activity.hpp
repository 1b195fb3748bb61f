// What a GPU's engines are doing, as profiling counters see it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace gputare::sim {

/// In the order of DCGM's fields 1001 to 1012. Up to `fp16` they are shares of the whole GPU's peak, from 0
/// to 1, and the links are in bytes a second, with PCIe's packet headers.
enum class Engine : std::uint8_t {
  graphics,
  sm,
  occupancy,
  tensor,
  dram,
  fp64,
  fp32,
  fp16,
  pcie_tx,
  pcie_rx,
  nvlink_tx,
  nvlink_rx,
};

/// A figure for each engine: a rate, or its integral over time.
struct Activity {
  std::array<double, static_cast<std::size_t>(Engine::nvlink_rx) + 1> values{};

  double& operator[](Engine engine) { return values.at(static_cast<std::size_t>(engine)); }
  double operator[](Engine engine) const { return values.at(static_cast<std::size_t>(engine)); }
  bool operator==(const Activity&) const = default;

  void add(const Activity& other, double factor) {
    for (std::size_t index = 0; index < values.size(); ++index)
      values.at(index) += other.values.at(index) * factor;
  }
};

}  // namespace gputare::sim
