#include "node/selection/selection.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "node/selection/gpu_list.hpp"
#include "node/selection/runtime_devices.hpp"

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

/// What one vendor's runtime would show CMD.
struct View {
  RuntimeDevices devices;
  std::vector<VariableChange> environment;
  std::vector<std::string> warnings;
  /// The error to give if a variable hides every device.
  std::optional<Error> why_none;
};

std::string assignment(const char* name, std::string_view value) {
  return fmt::format("{}={}", name, value.empty() ? "\"\"" : printable(value));
}

std::string numbered(std::size_t count) {
  return count == 1 ? "1 device, numbered 0" : fmt::format("{} devices, numbered 0 to {}", count, count - 1);
}

/// Narrows `view` to what the variable `name` leaves of it.
void narrow(View& view, const char* name, std::string_view value, Filtered filtered) {
  const std::string setting = assignment(name, value);
  const std::string item = printable(filtered.bad_item.value_or(""));
  if (filtered.devices.empty()) {
    const std::string cause =
        item.empty() ? ""
                     : fmt::format(": \"{}\" is not a device, or is repeated; it chooses among {}", item,
                                   numbered(view.devices.size()));
    view.why_none = {fmt::format("{} hides every GPU{}", setting, cause),
                     fmt::format("correct or unset {}, or choose GPUs with --gpus", name)};
  } else if (!item.empty()) {
    view.warnings.push_back(
        fmt::format("{} counts only up to \"{}\", where the runtime stops reading it", setting, item));
  }
  view.devices = std::move(filtered.devices);
}

/// Why CUDA may take a list of numbers for other GPUs than we did.
std::optional<std::string> doubt_about_numbers(const RuntimeDevices& devices, const Filtered& filtered,
                                               bool order_is_guessed) {
  if (!filtered.by_ordinal || filtered.devices.empty() || filtered.devices.size() == devices.size())
    return std::nullopt;
  if (order_is_guessed)
    return fmt::format(
        "this host's NVIDIA GPUs differ, and CUDA numbers them fastest first; set {}={} or use --gpus to "
        "leave no doubt",
        cuda_order, by_pci_bus);
  if (follow_a_lost_gpu(filtered.devices, devices)) return "CUDA may or may not count a GPU that is lost";
  return std::nullopt;
}

View cuda_view(std::span<const GpuInfo> gpus, const ReadVariable& variable) {
  View view{.devices = cuda_devices(gpus)};
  const bool order_is_guessed = variable(cuda_order) != by_pci_bus && are_unlike(view.devices);
  if (order_is_guessed) view.devices = fastest_first(view.devices);
  const auto list = variable(cuda_visible);
  if (!list || view.devices.empty()) return view;

  const Filtered filtered = filter_as_cuda(view.devices, *list);
  const auto doubt = doubt_about_numbers(view.devices, filtered, order_is_guessed);
  narrow(view, cuda_visible, *list, filtered);
  if (doubt) {
    // Right or wrong, the guess becomes true: CMD uses the GPUs that are watched.
    view.environment.push_back({cuda_visible, uuid_list(view.devices)});
    view.warnings.push_back(fmt::format("{} is taken to mean {}, which the command is given by UUID: {}",
                                        assignment(cuda_visible, *list),
                                        label_indexes(gpu_indexes(view.devices)), *doubt));
  }
  return view;
}

View rocm_view(std::span<const GpuInfo> gpus, const ReadVariable& variable) {
  View view{.devices = rocm_devices(gpus)};
  const auto rocr_list = variable(rocr_visible);
  if (rocr_list && !view.devices.empty())
    narrow(view, rocr_visible, *rocr_list, filter_as_rocr(view.devices, *rocr_list));

  const char* const name = variable(hip_visible) ? hip_visible : cuda_visible;
  const auto list = variable(name);
  if (!list || view.devices.empty()) return view;
  const std::size_t left_by_rocr = view.devices.size();
  narrow(view, name, *list, filter_as_hip(view.devices, *list));
  if (view.why_none && rocr_list && !list->empty())
    view.why_none = {
        fmt::format(
            "{} and {} together hide every GPU: the second chooses among what the first leaves, which is {}",
            assignment(rocr_visible, *rocr_list), assignment(name, *list), numbered(left_by_rocr)),
        "unset one of the two, or choose GPUs with --gpus"};
  return view;
}

Error why_nothing_is_visible(std::span<const GpuInfo> gpus, const View& cuda, const View& rocm) {
  if (cuda.why_none && rocm.why_none && cuda.why_none != rocm.why_none)
    return {fmt::format("on NVIDIA, {}; on AMD, {}", cuda.why_none->what, rocm.why_none->what),
            "correct or unset these variables, or choose GPUs with --gpus"};
  if (cuda.why_none) return *cuda.why_none;
  if (rocm.why_none) return *rocm.why_none;
  return no_usable_gpu(gpus);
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

Result<Selection> select_visible(std::span<const GpuInfo> gpus, const ReadVariable& variable) {
  const View cuda = cuda_view(gpus, variable);
  View rocm = rocm_view(gpus, variable);
  if (cuda.devices.empty() && rocm.devices.empty()) return fail(why_nothing_is_visible(gpus, cuda, rocm));

  // HIP falls back to CUDA's variable, and would find none of its devices among NVIDIA's UUIDs.
  if (!cuda.environment.empty() && !rocm.devices.empty() && !variable(hip_visible))
    rocm.environment.push_back({hip_visible, variable(cuda_visible)});

  Selection result{.instances = mig_instances(cuda.devices)};
  for (const View& view : {cuda, rocm}) {
    std::ranges::copy(gpu_indexes(view.devices), std::back_inserter(result.indexes));
    std::ranges::copy(view.environment, std::back_inserter(result.environment));
    std::ranges::copy(view.warnings, std::back_inserter(result.warnings));
  }
  return result;
}

}  // namespace gputare
