// The GPU models that can be simulated.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace gputare::sim {

inline constexpr std::uint64_t mebibyte = std::uint64_t{1} << 20;

enum class Vendor : std::uint8_t { nvidia, amd };

/// NVML's own numbers.
enum class Architecture : unsigned { none = 0, turing = 6, ampere, ada, hopper, blackwell };

enum class Radeon : std::uint8_t { none, rdna2, rdna3, rdna4 };

struct Spec {
  std::string_view model;
  std::string_view name;
  Vendor vendor;
  unsigned pci_device_id;
  unsigned pci_domain = 0;
  /// Decides CUDA's fastest-first order.
  unsigned speed_rank = 0;

  /// 0 where the GPU uses the host's memory.
  std::uint64_t memory_bytes;
  /// NVIDIA's reserve, or what amdgpu counts as used on an idle GPU.
  std::uint64_t driver_bytes;

  unsigned idle_mhz;
  unsigned min_mhz;
  unsigned max_mhz;
  double step_mhz;
  /// NVIDIA's default application clock, where that is not the top clock.
  unsigned application_mhz = 0;
  /// Where a GeForce stops, locked or not, although it takes locks up to `max_mhz`.
  unsigned boost_mhz = 0;
  /// Where it rests with an open context, if that is below its working clock.
  unsigned resting_mhz = 0;
  unsigned memory_mhz;
  /// The other memory clocks, ascending, and then zeros.
  std::array<unsigned, 5> lower_memory_mhz{};

  double idle_watts;
  double min_limit_watts;
  double limit_watts;
  double max_limit_watts;
  unsigned slowdown_celsius;
  /// NVIDIA's highest operating temperature, which software holds it to, lies so far below that.
  unsigned slowdown_margin_celsius = 2;

  /// Has ECC or RAS and no fan; on AMD also determinism mode and an energy counter.
  bool data_centre = true;

  Architecture architecture = Architecture::none;
  /// CUDA's compute capability times ten, or KFD's `gfx_target_version`.
  unsigned target;
  bool mig = false;
  /// Beside a Grace CPU, the GPU's memory is a NUMA node of the host.
  bool numa_node = false;
  unsigned max_vboost = 0;
  unsigned gpu_metrics_content = 0;
  unsigned compute_units = 0;
  /// The dies of one card are separate GPUs that share a power sensor and limit.
  unsigned dies = 1;
  Radeon radeon = Radeon::none;
  /// The top of `OD_RANGE`.
  unsigned overdrive_mhz = 0;

  /// The highest clock that it really runs at.
  unsigned working_mhz() const { return boost_mhz != 0 ? boost_mhz : max_mhz; }
  unsigned operating_celsius() const { return slowdown_celsius - slowdown_margin_celsius; }
};

std::span<const Spec> specs();

/// The supported graphics clocks, highest first.
std::vector<unsigned> clock_steps(const Spec& spec);
unsigned nearest_clock_step(const Spec& spec, double mhz);

/// The supported memory clocks, lowest first.
std::vector<unsigned> memory_steps(const Spec& spec);
unsigned nearest_memory_step(const Spec& spec, double mhz);
/// NVIDIA's resting memory clock goes only with low graphics clocks.
unsigned top_clock_at(const Spec& spec, unsigned memory_mhz);

}  // namespace gputare::sim
