// How much a GPU model can do.
#pragma once

#include <string_view>

#include "sim/model/spec.hpp"

namespace gputare::sim {

struct Peaks {
  std::string_view model;
  /// SMs, or AMD's compute units.
  unsigned sms;
  unsigned threads_per_sm;
  unsigned blocks_per_sm;
  /// FLOP in one cycle of one SM. The tensor figure is for dense 16-bit inputs with 32-bit sums.
  unsigned fp64;
  unsigned fp32;
  unsigned fp16;
  unsigned tensor;
  unsigned memory_bus_bits;
  unsigned l2_mebibytes;
  /// What a copy reaches one way, in 10^9 bytes a second. No NVLink is 0.
  unsigned pcie;
  unsigned nvlink;
};

const Peaks& peaks_of(const Spec& spec);

/// Reads and writes together, at this memory clock.
double dram_bytes_per_second(const Spec& spec, unsigned memory_mhz);

}  // namespace gputare::sim
