#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/gpu.hpp"

// How the CUDA and ROCm runtimes number devices, and how they read their visibility variables.

namespace gputare::selection {

inline constexpr const char* cuda_visible = "CUDA_VISIBLE_DEVICES";
inline constexpr const char* cuda_order = "CUDA_DEVICE_ORDER";
inline constexpr const char* rocr_visible = "ROCR_VISIBLE_DEVICES";
inline constexpr const char* hip_visible = "HIP_VISIBLE_DEVICES";
inline constexpr const char* by_pci_bus = "PCI_BUS_ID";

/// What a runtime calls a device: a whole GPU, or one of its units.
struct RuntimeDevice {
  const GpuInfo* gpu = nullptr;
  const ComputeUnit* unit = nullptr;

  [[nodiscard]] std::string uuid() const { return unit == nullptr ? prefixed_uuid(gpu->uuid) : unit->uuid; }
  bool operator==(const RuntimeDevice&) const = default;
};
using RuntimeDevices = std::vector<RuntimeDevice>;

/// What a visibility variable leaves.
struct Filtered {
  RuntimeDevices devices;
  /// The item at which the runtime stopped reading.
  std::optional<std::string> bad_item;
  /// Whether the items were numbers rather than UUIDs. It is set for CUDA only.
  bool by_ordinal = false;
};

/// The NVIDIA GPUs that a child may use, in PCI order.
RuntimeDevices cuda_devices(std::span<const GpuInfo> gpus);
/// Whether the devices are of several models, so that CUDA's default order need not be the PCI order.
bool are_unlike(const RuntimeDevices& devices);
/// Whether CUDA counts a lost GPU depends on how it was lost, so the numbers after one are unsure.
bool follow_a_lost_gpu(const RuntimeDevices& chosen, const RuntimeDevices& devices);
/// Our guess at CUDA's default order.
RuntimeDevices fastest_first(RuntimeDevices devices);
Filtered filter_as_cuda(const RuntimeDevices& devices, std::string_view list);

/// The KFD nodes that a child may use, in KFD's order, and then any AMD GPU that has none.
RuntimeDevices rocm_devices(std::span<const GpuInfo> gpus);
Filtered filter_as_rocr(const RuntimeDevices& devices, std::string_view list);
Filtered filter_as_hip(const RuntimeDevices& devices, std::string_view list);

/// The indexes of the devices' GPUs, each once, in order of first appearance.
std::vector<int> gpu_indexes(const RuntimeDevices& devices);

/// The UUIDs of the MIG instances among `devices` whose GPU is not also there as a whole.
std::vector<std::string> mig_instances(const RuntimeDevices& devices);

/// The devices' UUIDs joined with commas, as a visibility variable takes them.
std::string uuid_list(const RuntimeDevices& devices);

/// The error for a host that has no GPU, or only forbidden ones.
Error no_usable_gpu(std::span<const GpuInfo> gpus);

}  // namespace gputare::selection
