#include "sim/model/spec.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace gputare::sim {
namespace {

// clang-format off
constexpr auto table = std::to_array<Spec>({
    {.model = "h100", .name = "NVIDIA H100 80GB HBM3", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2330, .speed_rank = 5,
     .memory_bytes = 81559 * mebibyte, .driver_bytes = 480 * mebibyte,
     .idle_mhz = 345, .min_mhz = 345, .max_mhz = 1980, .step_mhz = 15, .memory_mhz = 2619,
     .idle_watts = 70, .min_limit_watts = 200, .limit_watts = 700, .max_limit_watts = 700,
     .slowdown_celsius = 89, .architecture = Architecture::hopper, .target = 90, .mig = true,
     .max_vboost = 4},
    {.model = "h200", .name = "NVIDIA H200", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2335, .speed_rank = 6,
     .memory_bytes = 143771 * mebibyte, .driver_bytes = 614 * mebibyte,
     .idle_mhz = 345, .min_mhz = 345, .max_mhz = 1980, .step_mhz = 15, .memory_mhz = 3201,
     .idle_watts = 78, .min_limit_watts = 200, .limit_watts = 700, .max_limit_watts = 700,
     .slowdown_celsius = 89, .architecture = Architecture::hopper, .target = 90, .mig = true,
     .max_vboost = 4},
    {.model = "b200", .name = "NVIDIA B200", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2901, .speed_rank = 7,
     .memory_bytes = 183359 * mebibyte, .driver_bytes = 728 * mebibyte,
     .idle_mhz = 120, .min_mhz = 120, .max_mhz = 1965, .step_mhz = 7.5, .memory_mhz = 3996,
     .idle_watts = 196, .min_limit_watts = 200, .limit_watts = 1000, .max_limit_watts = 1000,
     .slowdown_celsius = 90, .architecture = Architecture::blackwell, .target = 100, .mig = true,
     .max_vboost = 4},
    {.model = "gb200", .name = "NVIDIA GB200", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2941, .pci_domain = 0x8, .speed_rank = 8,
     .memory_bytes = 189471 * mebibyte, .driver_bytes = 742 * mebibyte,
     .idle_mhz = 120, .min_mhz = 120, .max_mhz = 2062, .step_mhz = 7.5, .memory_mhz = 3996,
     .idle_watts = 166, .min_limit_watts = 200, .limit_watts = 1200, .max_limit_watts = 1200,
     .slowdown_celsius = 90, .architecture = Architecture::blackwell, .target = 100, .mig = true,
     .numa_node = true, .max_vboost = 4},
    {.model = "a100", .name = "NVIDIA A100-SXM4-40GB", .vendor = Vendor::nvidia,
     .pci_device_id = 0x20b0, .speed_rank = 3,
     .memory_bytes = 40960 * mebibyte, .driver_bytes = 518 * mebibyte,
     .idle_mhz = 210, .min_mhz = 210, .max_mhz = 1410, .step_mhz = 15, .application_mhz = 1095, .resting_mhz = 1095,
     .memory_mhz = 1215,
     .idle_watts = 50, .min_limit_watts = 100, .limit_watts = 400, .max_limit_watts = 400,
     .slowdown_celsius = 89, .slowdown_margin_celsius = 4, .architecture = Architecture::ampere, .target = 80, .mig = true},
    {.model = "t4", .name = "Tesla T4", .vendor = Vendor::nvidia,
     .pci_device_id = 0x1eb8, .speed_rank = 1,
     .memory_bytes = 15360 * mebibyte, .driver_bytes = 448 * mebibyte,
     .idle_mhz = 1590, .min_mhz = 300, .max_mhz = 1590, .step_mhz = 15, .application_mhz = 585, .memory_mhz = 5001,
     .lower_memory_mhz = {405},
     .idle_watts = 33.5, .min_limit_watts = 60, .limit_watts = 70, .max_limit_watts = 70,
     .slowdown_celsius = 93, .slowdown_margin_celsius = 8, .architecture = Architecture::turing, .target = 75},
    {.model = "rtx4080", .name = "NVIDIA GeForce RTX 4080 SUPER", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2702, .speed_rank = 4,
     .memory_bytes = 16376 * mebibyte, .driver_bytes = 434 * mebibyte,
     .idle_mhz = 210, .min_mhz = 210, .max_mhz = 3165, .step_mhz = 15, .boost_mhz = 2805, .resting_mhz = 2550,
     .memory_mhz = 11501,
     .lower_memory_mhz = {405, 810, 5001, 11251},
     .idle_watts = 26, .min_limit_watts = 150, .limit_watts = 320, .max_limit_watts = 400,
     .slowdown_celsius = 96, .slowdown_margin_celsius = 6, .data_centre = false,
     .architecture = Architecture::ada, .target = 89},
    {.model = "gb10", .name = "NVIDIA GB10", .vendor = Vendor::nvidia,
     .pci_device_id = 0x2e12, .pci_domain = 0xf, .speed_rank = 2,
     .memory_bytes = 0, .driver_bytes = 0,
     .idle_mhz = 300, .min_mhz = 300, .max_mhz = 3000, .step_mhz = 15, .memory_mhz = 0,
     .idle_watts = 11, .min_limit_watts = 140, .limit_watts = 140, .max_limit_watts = 140,
     .slowdown_celsius = 90, .data_centre = false, .architecture = Architecture::blackwell, .target = 121},
    {.model = "mi300x", .name = "AMD Instinct MI300X", .vendor = Vendor::amd, .pci_device_id = 0x74a1,
     .memory_bytes = 206'141'652'992, .driver_bytes = 297'611'264,
     .idle_mhz = 132, .min_mhz = 500, .max_mhz = 2100, .step_mhz = 1, .memory_mhz = 1300,
     .idle_watts = 140, .min_limit_watts = 0, .limit_watts = 750, .max_limit_watts = 750,
     .slowdown_celsius = 100, .target = 90402,
     .gpu_metrics_content = 7, .compute_units = 304},
    {.model = "mi355x", .name = "AMD Instinct MI355X", .vendor = Vendor::amd, .pci_device_id = 0x75a3,
     .memory_bytes = 309'220'868'096, .driver_bytes = 298'037'248,
     .idle_mhz = 94, .min_mhz = 500, .max_mhz = 2400, .step_mhz = 1, .memory_mhz = 2000,
     .idle_watts = 259, .min_limit_watts = 0, .limit_watts = 1400, .max_limit_watts = 1400,
     .slowdown_celsius = 100, .target = 90500,
     .gpu_metrics_content = 9, .compute_units = 256},
    {.model = "mi250", .name = "AMD Instinct MI250", .vendor = Vendor::amd, .pci_device_id = 0x740c,
     .memory_bytes = 68'702'699'520, .driver_bytes = 10'985'472,
     .idle_mhz = 800, .min_mhz = 500, .max_mhz = 1700, .step_mhz = 1, .memory_mhz = 1600,
     .idle_watts = 44.5, .min_limit_watts = 0, .limit_watts = 560, .max_limit_watts = 560,
     .slowdown_celsius = 100, .target = 90010,
     .gpu_metrics_content = 3, .compute_units = 104, .dies = 2},
    {.model = "rx6900xt", .name = "AMD Radeon RX 6900 XT", .vendor = Vendor::amd, .pci_device_id = 0x73af,
     .memory_bytes = 16368 * mebibyte, .driver_bytes = 16 * mebibyte,
     .idle_mhz = 500, .min_mhz = 500, .max_mhz = 2499, .step_mhz = 1, .memory_mhz = 1000,
     .lower_memory_mhz = {96, 456, 673},
     .idle_watts = 10, .min_limit_watts = 0, .limit_watts = 289, .max_limit_watts = 332,
     .slowdown_celsius = 110, .data_centre = false, .target = 100300,
     .gpu_metrics_content = 3, .compute_units = 80, .radeon = Radeon::rdna2, .overdrive_mhz = 3000},
    {.model = "rx7900xtx", .name = "AMD Radeon RX 7900 XTX", .vendor = Vendor::amd, .pci_device_id = 0x744c,
     .memory_bytes = 24560 * mebibyte, .driver_bytes = 27 * mebibyte,
     .idle_mhz = 500, .min_mhz = 500, .max_mhz = 2500, .step_mhz = 1, .memory_mhz = 1249,
     .lower_memory_mhz = {96, 456, 772},
     .idle_watts = 15, .min_limit_watts = 272, .limit_watts = 303, .max_limit_watts = 350,
     .slowdown_celsius = 110, .data_centre = false, .target = 110000,
     .gpu_metrics_content = 3, .compute_units = 96, .radeon = Radeon::rdna3, .overdrive_mhz = 5000},
    {.model = "rx9070", .name = "AMD Radeon RX 9070", .vendor = Vendor::amd, .pci_device_id = 0x7550,
     .memory_bytes = 17'095'983'104, .driver_bytes = 16'613'376,
     .idle_mhz = 500, .min_mhz = 500, .max_mhz = 2070, .step_mhz = 1, .memory_mhz = 1259,
     .lower_memory_mhz = {96, 456, 772, 875, 1124},
     .idle_watts = 12, .min_limit_watts = 0, .limit_watts = 220, .max_limit_watts = 220,
     .slowdown_celsius = 110, .data_centre = false, .target = 120001,
     .gpu_metrics_content = 3, .compute_units = 56, .radeon = Radeon::rdna4},
});
// clang-format on

}  // namespace

std::span<const Spec> specs() { return table; }

std::vector<unsigned> clock_steps(const Spec& spec) {
  std::vector<unsigned> steps;
  for (auto step = std::lround((spec.max_mhz - spec.min_mhz) / spec.step_mhz); step >= 0; --step) {
    steps.push_back(spec.min_mhz + static_cast<unsigned>(static_cast<double>(step) * spec.step_mhz));
  }
  return steps;
}

unsigned nearest_clock_step(const Spec& spec, double mhz) {
  const double above_min = std::clamp<double>(mhz, spec.min_mhz, spec.max_mhz) - spec.min_mhz;
  return spec.min_mhz + static_cast<unsigned>(std::round(above_min / spec.step_mhz) * spec.step_mhz);
}

std::vector<unsigned> memory_steps(const Spec& spec) {
  std::vector<unsigned> steps(spec.lower_memory_mhz.begin(), std::ranges::find(spec.lower_memory_mhz, 0U));
  steps.push_back(spec.memory_mhz);
  return steps;
}

unsigned nearest_memory_step(const Spec& spec, double mhz) {
  return std::ranges::min(memory_steps(spec), {}, [&](unsigned step) { return std::abs(step - mhz); });
}

unsigned top_clock_at(const Spec& spec, unsigned memory_mhz) {
  constexpr unsigned resting_memory_mhz = 405;
  constexpr unsigned resting_top_mhz = 645;
  return spec.vendor == Vendor::nvidia && memory_mhz == resting_memory_mhz ? resting_top_mhz : spec.max_mhz;
}

}  // namespace gputare::sim
