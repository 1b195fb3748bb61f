#include <algorithm>

#include "base/text.hpp"
#include "node/selection/gpu_list.hpp"
#include "node/selection/runtime_devices.hpp"
#include "node/selection/selection.hpp"

namespace gputare {
namespace {

using namespace selection;

/// The numbers that a runtime with `devices` gives to the chosen GPUs, in the order of choice.
std::string ordinal_list(const RuntimeDevices& devices, const RuntimeDevices& chosen) {
  std::vector<std::string> ordinals;
  for (const RuntimeDevice& choice : chosen)
    for (std::size_t ordinal = 0; ordinal < devices.size(); ++ordinal)
      if (devices[ordinal].gpu == choice.gpu) ordinals.push_back(std::to_string(ordinal));
  return join(ordinals, ",");
}

/// The chosen NVIDIA devices, with each GPU in MIG mode replaced by its instances.
RuntimeDevices as_cuda_shows(const RuntimeDevices& chosen) {
  RuntimeDevices shown;
  const auto show = [&](const RuntimeDevice& device) {
    if (std::ranges::count(shown, device) == 0) shown.push_back(device);
  };
  for (const RuntimeDevice& choice : chosen) {
    if (choice.gpu->vendor != Vendor::nvidia) continue;
    if (choice.unit != nullptr || choice.gpu->units.empty()) {
      show(choice);
      continue;
    }
    for (const ComputeUnit& unit : choice.gpu->units) show({choice.gpu, &unit});
  }
  return shown;
}

bool ordinals_are_sure(const RuntimeDevices& devices, const RuntimeDevices& shown) {
  // No number names a MIG instance, and drivers differ in how they number the GPUs beside one.
  const bool has_mig =
      std::ranges::any_of(devices, [](const RuntimeDevice& device) { return !device.gpu->units.empty(); });
  return !has_mig && !follow_a_lost_gpu(shown, devices);
}

void show_to_cuda(const RuntimeDevices& devices, const RuntimeDevices& chosen, Selection& result) {
  const RuntimeDevices shown = as_cuda_shows(chosen);
  result.environment.push_back(
      {cuda_visible, ordinals_are_sure(devices, shown) ? ordinal_list(devices, shown) : uuid_list(shown)});
  if (!shown.empty()) result.environment.push_back({cuda_order, by_pci_bus});
  if (shown.size() > 1 &&
      std::ranges::any_of(shown, [](const RuntimeDevice& device) { return device.unit != nullptr; }))
    result.warnings.emplace_back(
        "a CUDA process may use only the first MIG instance that it is shown; name one with --gpus MIG-UUID");
}

}  // namespace

Result<Selection> select_listed(std::span<const GpuInfo> gpus, std::string_view list) {
  const auto chosen = parse_gpu_list(gpus, list);
  if (!chosen) return fail(chosen.error());
  Selection result{.indexes = gpu_indexes(*chosen), .instances = mig_instances(*chosen)};

  // On a host with both vendors, an empty list hides the one that was not chosen.
  const RuntimeDevices cuda = cuda_devices(gpus);
  const RuntimeDevices rocm = rocm_devices(gpus);
  if (!cuda.empty()) show_to_cuda(cuda, *chosen, result);
  if (!rocm.empty()) {
    result.environment.push_back({hip_visible, ordinal_list(rocm, *chosen)});
    // HIP's numbers count within what ROCR's variable leaves, and frameworks read CUDA's too.
    result.environment.push_back({rocr_visible, std::nullopt});
    if (cuda.empty()) result.environment.push_back({cuda_visible, std::nullopt});
  }
  return result;
}

}  // namespace gputare
