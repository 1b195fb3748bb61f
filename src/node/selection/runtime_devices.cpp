#include "node/selection/runtime_devices.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "base/container_engine.hpp"
#include "base/text.hpp"

namespace gputare::selection {
namespace {

using Match = std::optional<RuntimeDevice>;

bool contains(const RuntimeDevices& devices, const RuntimeDevice& device) {
  return std::ranges::find(devices, device) != devices.end();
}

Match at_ordinal(const RuntimeDevices& devices, long ordinal) {
  if (ordinal < 0 || ordinal >= std::ssize(devices)) return std::nullopt;
  return devices[static_cast<std::size_t>(ordinal)];
}

/// The one device whose UUID starts with `prefix`, in any case.
Match by_unique_prefix(const RuntimeDevices& devices, std::string_view prefix) {
  const auto matches = [start = lower_case(prefix)](const RuntimeDevice& device) {
    return lower_case(device.uuid()).starts_with(start);
  };
  if (prefix.size() <= std::string_view("GPU-").size() || std::ranges::count_if(devices, matches) != 1)
    return std::nullopt;
  return *std::ranges::find_if(devices, matches);
}

struct LeadingNumber {
  long value;
  bool is_whole_item;
};

/// Both runtimes read numbers with `strtol`, so we do.
std::optional<LeadingNumber> leading_number(std::string_view item, int base) {
  const std::string text(item);
  char* end = nullptr;
  const long value = std::strtol(text.c_str(), &end, base);
  if (end == text.c_str()) return std::nullopt;
  return LeadingNumber{value, *end == '\0'};
}

/// Matches the old spelling: MIG-GPU-<uuid>/<gpu instance>/<compute instance>.
Match by_mig_path(const RuntimeDevices& devices, std::string_view item) {
  const auto parts = split(item.substr(std::string_view("MIG-").size()), '/');
  const Match parent = parts.size() == 3 ? by_unique_prefix(devices, parts[0]) : std::nullopt;
  if (!parent) return std::nullopt;
  for (const ComputeUnit& unit : parent->gpu->units)
    if (unit.gpu_instance && unit.gpu_instance == parse_integer<int>(parts[1]) &&
        unit.compute_instance == parse_integer<int>(parts[2]))
      return RuntimeDevice{parent->gpu, &unit};
  return std::nullopt;
}

Match by_cuda_uuid(const RuntimeDevices& devices, std::string_view item) {
  if (item.starts_with("GPU-")) return by_unique_prefix(devices, item);
  if (item.starts_with("MIG-GPU-")) return by_mig_path(devices, item);
  if (!item.starts_with("MIG-")) return std::nullopt;
  RuntimeDevices instances;
  for (const RuntimeDevice& device : devices)
    for (const ComputeUnit& unit : device.gpu->units) instances.push_back({device.gpu, &unit});
  return by_unique_prefix(instances, item);
}

Match by_cuda_ordinal(const RuntimeDevices& devices, std::string_view item) {
  const auto number = leading_number(item, 10);
  return number ? at_ordinal(devices, number->value) : std::nullopt;
}

Match by_rocr_item(const RuntimeDevices& devices, std::string_view item) {
  if (lower_case(item).starts_with("gpu-")) return by_unique_prefix(devices, item);
  const auto number = leading_number(item, 0);
  return number && number->is_whole_item ? at_ordinal(devices, number->value) : std::nullopt;
}

Match by_hip_item(const RuntimeDevices& devices, std::string_view item) {
  if (item.starts_with("GPU-")) {
    const auto first = std::ranges::find_if(
        devices, [&](const RuntimeDevice& device) { return device.uuid().starts_with(item); });
    return first == devices.end() ? std::nullopt : Match(*first);
  }
  const auto ordinal = parse_integer<long>(item);
  return ordinal && std::to_string(*ordinal) == item ? at_ordinal(devices, *ordinal) : std::nullopt;
}

}  // namespace

RuntimeDevices cuda_devices(std::span<const GpuInfo> gpus) {
  RuntimeDevices devices;
  for (const GpuInfo& gpu : gpus)
    if (gpu.vendor == Vendor::nvidia && !gpu.forbidden) devices.push_back({&gpu});
  return devices;
}

bool are_unlike(const RuntimeDevices& devices) {
  std::string_view model;
  for (const RuntimeDevice& device : devices) {
    if (device.gpu->error) continue;
    if (!model.empty() && device.gpu->name != model) return true;
    model = device.gpu->name;
  }
  return false;
}

bool follow_a_lost_gpu(const RuntimeDevices& chosen, const RuntimeDevices& devices) {
  const auto lost = std::ranges::find_if(
      devices, [](const RuntimeDevice& device) { return device.gpu->error.has_value(); });
  return lost != devices.end() && std::ranges::any_of(chosen, [&](const RuntimeDevice& device) {
           return device.gpu->index > lost->gpu->index;
         });
}

RuntimeDevices fastest_first(RuntimeDevices devices) {
  std::ranges::sort(devices, std::greater{}, [](const RuntimeDevice& device) {
    return std::pair{device.gpu->speed_hint, -device.gpu->index};
  });
  return devices;
}

Filtered filter_as_cuda(const RuntimeDevices& devices, std::string_view list) {
  // The first item decides between numbers and UUIDs.
  Filtered result{.by_ordinal = leading_number(list, 10).has_value()};
  for (const std::string_view piece : split(list, ',')) {
    const std::string_view item = trim(piece);
    const Match device = result.by_ordinal ? by_cuda_ordinal(devices, item) : by_cuda_uuid(devices, item);
    if (device && !contains(result.devices, *device)) {
      result.devices.push_back(*device);
      continue;
    }
    if (device) result.devices.clear();  // a repeat voids the whole list
    result.bad_item = item;
    break;
  }
  return result;
}

RuntimeDevices rocm_devices(std::span<const GpuInfo> gpus) {
  RuntimeDevices devices;
  for (const GpuInfo& gpu : gpus) {
    if (gpu.vendor != Vendor::amd || gpu.forbidden) continue;
    if (gpu.units.empty()) devices.push_back({&gpu});
    for (const ComputeUnit& unit : gpu.units) devices.push_back({&gpu, &unit});
  }
  std::ranges::sort(devices, {}, [](const RuntimeDevice& device) {
    return std::pair{device.unit == nullptr ? INT_MAX : device.unit->order, device.gpu->index};
  });
  return devices;
}

Filtered filter_as_rocr(const RuntimeDevices& devices, std::string_view list) {
  Filtered result;
  for (const std::string_view piece : split(list, ',')) {
    const Match device = by_rocr_item(devices, trim(piece));
    if (!device || contains(result.devices, *device)) {
      result.bad_item = trim(piece);
      break;
    }
    result.devices.push_back(*device);
  }
  return result;
}

Filtered filter_as_hip(const RuntimeDevices& devices, std::string_view list) {
  Filtered result;
  for (const std::string_view item : split(list, ',')) {
    const Match device = by_hip_item(devices, item);
    if (!device) {
      result.bad_item = item;
      break;
    }
    if (!contains(result.devices, *device)) result.devices.push_back(*device);
  }
  return result;
}

std::vector<int> gpu_indexes(const RuntimeDevices& devices) {
  std::vector<int> indexes;
  for (const RuntimeDevice& device : devices)
    if (std::ranges::count(indexes, device.gpu->index) == 0) indexes.push_back(device.gpu->index);
  return indexes;
}

std::vector<std::string> mig_instances(const RuntimeDevices& devices) {
  std::vector<std::string> uuids;
  for (const RuntimeDevice& device : devices)
    if (device.gpu->vendor == Vendor::nvidia && device.unit != nullptr && !contains(devices, {device.gpu}))
      uuids.push_back(device.uuid());
  return uuids;
}

std::string uuid_list(const RuntimeDevices& devices) {
  std::vector<std::string> uuids;
  for (const RuntimeDevice& device : devices) uuids.push_back(device.uuid());
  return join(uuids, ",");
}

Error no_usable_gpu(std::span<const GpuInfo> gpus) {
  if (gpus.empty()) return {"no GPU was found", "see `gputare status`"};
  return {"this job or container may use none of the host's GPUs",
          own_container_engine() == ContainerEngine::kubernetes
              ? "ask for one: " + std::string{words_of(ContainerEngine::kubernetes).gpu}
              : "ask for one: --gpus in Slurm and Docker, or --device for /dev/kfd and /dev/dri"};
}

}  // namespace gputare::selection
