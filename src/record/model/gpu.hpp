#pragma once

#include <array>
#include <compare>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/container_engine.hpp"
#include "base/reading.hpp"
#include "base/result.hpp"
#include "base/units.hpp"

namespace gputare {

struct PciAddress {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  unsigned function = 0;

  auto operator<=>(const PciAddress&) const = default;
};

/// Parses [DOMAIN:]BUS:DEVICE[.FUNCTION], in hex of either case and any width.
std::optional<PciAddress> parse_pci_address(std::string_view text);

/// Writes the address as the kernel does: 0000:1b:00.0.
std::string to_text(const PciAddress& address);

enum class Vendor { nvidia, amd };

constexpr auto names(Vendor /*tag*/) {
  return std::to_array<Named<Vendor>>({{Vendor::nvidia, "nvidia"}, {Vendor::amd, "amd"}});
}

/// A piece of a GPU that a runtime shows as a device: a KFD node, or a MIG instance.
struct ComputeUnit {
  /// For KFD it is the node's number, which is HIP's order. For MIG it is the slot.
  int order = 0;
  /// The unit's name in a visibility variable: GPU-<16 hex digits>, or MIG-<uuid>. It is empty if the unit
  /// has no name.
  std::string uuid;
  /// MIG only, for the old spelling MIG-GPU-<uuid>/<gpu instance>/<compute instance>.
  std::optional<int> gpu_instance;
  std::optional<int> compute_instance;
};

/// What does not change while a GPU is watched.
struct GpuInfo {
  /// The GPU's place in PCI bus order among the node's GPUs of both vendors.
  int index = 0;
  /// The GPU's identity. It is empty only if `error` is set and the driver would not say.
  std::string uuid;
  Vendor vendor = Vendor::nvidia;
  std::string name;
  std::optional<PciAddress> pci_address;
  /// The N of /dev/nvidiaN, or of /dev/dri/renderDN (of its first partition). It is not in `index`'s order.
  std::optional<int> minor;

  Reading<Bytes> memory_total;
  Reading<Megahertz> top_clock;
  /// The widest step between two neighbouring supported clocks.
  Reading<Megahertz> clock_step;
  /// The lowest temperature at which the GPU slows itself.
  std::optional<Celsius> temperature_limit;
  Reading<Megahertz> top_memory_clock;
  /// On an AMD APU, the host memory that the GPU may borrow (GTT), and how much of it was in use when it was
  /// opened.
  Reading<Bytes> shared_memory_total;
  Reading<Bytes> shared_memory_used;

  /// The GPU's memory is the host's (an APU, GB10), or the host may keep pages in it (Grace).
  bool shares_host_memory = false;
  /// The driver has only NVML's old memory call, which counts the driver's own reserve as used.
  bool memory_includes_reserve = false;
  bool display_active = false;
  /// The process lists hold the host's PIDs even in a container (KFD, old NVIDIA drivers).
  bool lists_host_pids = false;
  /// The power and energy include those of the board's other die, as on the first die of an MI250.
  bool power_covers_twin = false;
  /// Our children cannot use the GPU, since a device cgroup forbids it or its device file is absent.
  bool forbidden = false;
  /// We see the GPU from inside gVisor, whose processes and capabilities are not the host's.
  bool sandboxed = false;
  /// What has started the container that we see the GPU from, where that shows.
  std::optional<ContainerEngine> engine;
  /// We are in a container, and the process lists are the daemon's, which has the host's view.
  bool listed_by_daemon = false;
  /// Why the daemon gives this container no such lists.
  std::optional<Error> why_no_daemon;

  /// An AMD GPU's KFD nodes, or an NVIDIA GPU's MIG instances.
  std::vector<ComputeUnit> units;
  /// The UUIDs of the MIG instances that its memory and processes are read from, if CMD gets only those.
  std::vector<std::string> watched_instances;
  /// This is larger on a faster GPU, and serves to guess CUDA's default order among unlike NVIDIA GPUs.
  std::optional<double> speed_hint;

  /// What a user should know about its readings, such as an unknown gpu_metrics version.
  std::vector<std::string> remarks;
  /// This is set if the GPU cannot be read at all. Such a GPU keeps its index.
  std::optional<Error> error;
};

/// An empty GPU of this kind uses less memory than this.
Bytes idle_memory(const GpuInfo& gpu);

/// Beside a Grace CPU, the host may keep a GPU's pages long after the process that used them has ended.
bool keeps_pages(const GpuInfo& gpu);

inline bool has_mig_instances(const GpuInfo& gpu) {
  return gpu.vendor == Vendor::nvidia && !gpu.units.empty();
}

/// Whether the text is a UUID's 32 digits and 4 dashes with no prefix, as a Jetson's driver gives it.
bool is_bare_uuid(std::string_view text);
/// The UUID with the prefix that a visibility variable needs.
std::string prefixed_uuid(const std::string& uuid);
/// The advice for a user from whom a PID namespace hides processes.
std::string way_to_see_all_processes(bool sandboxed, std::optional<ContainerEngine> engine);
std::string way_to_see_all_processes(const GpuInfo& gpu);

/// "GPU 3 (0000:65:00.0)": each tool numbers GPUs its own way, so the address comes along.
std::string label(const GpuInfo& gpu);

/// "GPU 3", "GPUs 0-2,5".
std::string label_indexes(std::vector<int> indexes);

/// One of a GPU's settings, such as its power limit.
struct Setting {
  /// "power-limit", "performance-level", ...
  std::string name;
  /// The value as people read it, with its unit: "700 W".
  std::string value;
  /// Set where there is a default that a benchmark's reader would assume.
  std::optional<std::string> default_value;
  /// The value as a number, for a setting that is a power or a clock. It is rounded as `value` is.
  std::optional<Watts> power;
  std::optional<Megahertz> clock;

  bool operator==(const Setting&) const = default;
};

Setting setting_of(std::string name, Watts value, std::optional<Watts> default_value = std::nullopt);
Setting setting_of(std::string name, Megahertz value, std::optional<Megahertz> default_value = std::nullopt);

inline constexpr const char* application_clock_setting = "application-clock";
/// The limit that was set, and the one in force. A BMC or a laptop's firmware can make the two differ.
inline constexpr const char* power_limit_setting = "power-limit";
inline constexpr const char* enforced_power_limit_setting = "enforced-power-limit";

std::optional<Watts> power_limit_in_force(std::span<const Setting> settings);
/// Gives a message if the power limit in force is below the one that was set.
std::optional<Error> imposed_power_limit(std::span<const Setting> settings);

// The entries of `GpuInfo::remarks` that other code acts on.
inline constexpr const char* unheard_faults_remark =
    "the driver does not announce its faults, so an Xid would go unseen";
inline constexpr const char* unheard_faults_mend = "look for Xids in the kernel's log: sudo dmesg | grep Xid";

}  // namespace gputare
