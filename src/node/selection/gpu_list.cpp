#include "node/selection/gpu_list.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare::selection {
namespace {

/// Items are separated by commas or blanks, but "0 - 3" is one range.
std::vector<std::string> items_in(std::string_view list) {
  constexpr std::string_view separators = ", \t\r\n";
  std::vector<std::string> items;
  bool after_comma = true;
  bool after_blank = false;
  for (const char letter : list) {
    if (separators.find(letter) != std::string_view::npos) {
      (letter == ',' ? after_comma : after_blank) = true;
      continue;
    }
    if (after_comma || (after_blank && letter != '-' && !items.back().ends_with('-'))) items.emplace_back();
    items.back() += letter;
    after_comma = after_blank = false;
  }
  return items;
}

/// A longer run of digits is the start of a UUID.
std::optional<int> as_index(std::string_view text) {
  return text.size() <= 3 ? parse_integer<int>(text) : std::nullopt;
}

RuntimeDevices whole_gpus(std::span<const GpuInfo> gpus, const auto& is_wanted) {
  RuntimeDevices devices;
  for (const GpuInfo& gpu : gpus)
    if (is_wanted(gpu)) devices.push_back({&gpu});
  return devices;
}

std::string choices(std::span<const GpuInfo> gpus) {
  const auto all = whole_gpus(gpus, [](const GpuInfo&) { return true; });
  return fmt::format(
      "this host has {}; `gputare status` shows their PCI addresses, and with --json their UUIDs",
      label_indexes(gpu_indexes(all)));
}

tl::unexpected<Error> unknown(std::span<const GpuInfo> gpus, std::string_view item) {
  return fail(fmt::format("--gpus: there is no GPU \"{}\"", printable(item)), choices(gpus));
}

Result<RuntimeDevices> by_range(std::span<const GpuInfo> gpus, std::string_view item, int first, int last) {
  if (first > last)
    return fail(fmt::format("--gpus: the range \"{}\" runs backwards", item),
                fmt::format("write {}-{}", last, first));
  RuntimeDevices devices;
  for (int index = first; index <= last; ++index) {
    const auto gpu = std::ranges::find(gpus, index, &GpuInfo::index);
    if (gpu == gpus.end() && first == last) return unknown(gpus, item);
    if (gpu == gpus.end())
      return fail(fmt::format("--gpus: \"{}\" includes {}, and there is no such GPU", item, index),
                  choices(gpus));
    devices.push_back({&*gpu});
  }
  return devices;
}

Result<RuntimeDevices> by_uuid(std::span<const GpuInfo> gpus, std::string_view item) {
  std::string prefix = lower_case(item);
  if (!prefix.starts_with("gpu-") && !prefix.starts_with("mig-")) prefix.insert(0, "gpu-");
  RuntimeDevices matches;
  std::vector<std::string> labels;
  const auto consider = [&](const RuntimeDevice& device) {
    if (!lower_case(device.uuid()).starts_with(prefix)) return;
    matches.push_back(device);
    labels.push_back(fmt::format("{} (GPU {})", printable(device.uuid()), device.gpu->index));
  };
  for (const GpuInfo& gpu : gpus) {
    consider({&gpu});
    if (gpu.vendor != Vendor::nvidia) continue;
    for (const ComputeUnit& unit : gpu.units) consider({&gpu, &unit});
  }
  if (matches.empty()) return unknown(gpus, item);
  if (matches.size() > 1)
    return fail(
        fmt::format("--gpus: \"{}\" is ambiguous: it could be {}", printable(item), join(labels, " or ")),
        "give more of the UUID, or the index");
  return matches;
}

Result<RuntimeDevices> by_item(std::span<const GpuInfo> gpus, std::string_view item) {
  if (lower_case(item) == "all") {
    auto usable = whole_gpus(gpus, [](const GpuInfo& gpu) { return !gpu.forbidden; });
    if (usable.empty()) return fail(no_usable_gpu(gpus));
    return usable;
  }
  if (const auto address = parse_pci_address(item)) {
    auto found = whole_gpus(gpus, [&](const GpuInfo& gpu) { return gpu.pci_address == address; });
    if (found.empty()) return unknown(gpus, item);
    return found;
  }
  const auto ends = split(item, '-');
  const auto first = as_index(ends.front());
  const auto last = as_index(ends.back());
  if (ends.size() <= 2 && first && last) return by_range(gpus, item, *first, *last);
  return by_uuid(gpus, item);
}

}  // namespace

Result<RuntimeDevices> parse_gpu_list(std::span<const GpuInfo> gpus, std::string_view list) {
  if (gpus.empty()) return fail(no_usable_gpu(gpus));
  RuntimeDevices chosen;
  for (const std::string& item : items_in(list)) {
    auto devices = by_item(gpus, item);
    if (!devices) return devices;
    for (const RuntimeDevice& device : *devices) {
      if (device.gpu->forbidden)
        return fail(fmt::format("--gpus: this job or container may not use {}", label(*device.gpu)),
                    "choose a GPU that it was given, or leave out --gpus");
      if (std::ranges::count(chosen, device) == 0) chosen.push_back(device);
    }
  }
  if (chosen.empty()) return fail("--gpus: the list is empty", choices(gpus));
  return chosen;
}

}  // namespace gputare::selection
