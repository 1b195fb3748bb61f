#include "sim/model/peaks.hpp"

#include <algorithm>
#include <array>

namespace gputare::sim {
namespace {

// clang-format off
constexpr auto all_peaks = std::to_array<Peaks>({
    // model      SMs  threads blocks fp64 fp32 fp16 tensor  bus   L2  PCIe NVLink
    {"h100",      132, 2048,   32,    128, 256, 512, 4096,   5120, 50,  52, 370},
    {"h200",      132, 2048,   32,    128, 256, 512, 4096,   6016, 50,  52, 370},
    {"b200",      148, 2048,   32,    128, 256, 256, 8192,   7680, 126, 52, 740},
    {"gb200",     152, 2048,   32,    128, 256, 256, 8192,   7680, 126, 52, 740},
    {"a100",      108, 2048,   32,    64,  128, 512, 2048,   5120, 40,  25, 270},
    {"t4",        40,  1024,   16,    4,   128, 256, 1024,   256,  4,   12, 0},
    {"rtx4080",   80,  1536,   24,    4,   256, 256, 512,    256,  64,  25, 0},
    {"gb10",      48,  1536,   24,    4,   256, 256, 512,    256,  24,  52, 0},
    {"mi300x",    304, 2048,   32,    128, 256, 256, 2048,   8192, 4,   52, 0},
    {"mi355x",    256, 2048,   32,    128, 256, 256, 4096,   8192, 4,   52, 0},
    {"mi250",     104, 2048,   32,    128, 256, 256, 1024,   4096, 8,   25, 0},
    {"rx6900xt",  80,  2048,   32,    8,   128, 256, 0,      256,  4,   25, 0},
    {"rx7900xtx", 96,  2048,   32,    4,   256, 256, 512,    384,  6,   25, 0},
    {"rx9070",    56,  2048,   32,    4,   256, 256, 1024,   256,  8,   52, 0},
});
// clang-format on

constexpr unsigned gb10_memory_mhz = 4266;

}  // namespace

const Peaks& peaks_of(const Spec& spec) {
  return all_peaks.at(
      static_cast<std::size_t>(std::ranges::find(all_peaks, spec.model, &Peaks::model) - all_peaks.begin()));
}

double dram_bytes_per_second(const Spec& spec, unsigned memory_mhz) {
  // amdgpu names a slower clock than the one whose two edges carry the data.
  const bool hbm3 = spec.vendor == Vendor::amd && spec.dies == 1;
  const double transfers = spec.radeon != Radeon::none ? 16 : (hbm3 ? 4 : 2);
  return transfers * (memory_mhz == 0 ? gb10_memory_mhz : memory_mhz) * 1e6 * peaks_of(spec).memory_bus_bits /
         8;
}

}  // namespace gputare::sim
