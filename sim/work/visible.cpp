#include "sim/work/visible.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "sim/model/identity.hpp"

namespace gputare::sim {
namespace {

using Gpus = std::vector<VisibleGpu>;

enum class OnRepeat : std::uint8_t { empty_the_list, end_the_list, skip_it };

/// Every runtime ends the list at the first item that `resolve` does not know.
template <class Resolve>
Gpus filter(const Gpus& gpus, const std::optional<std::string>& variable, OnRepeat on_repeat,
            Resolve resolve) {
  if (!variable) return gpus;
  Gpus kept;
  for (const std::string_view item : split(*variable, ',')) {
    const std::optional<VisibleGpu> gpu = resolve(item);
    if (!gpu) break;
    const bool repeated = std::ranges::find(kept, *gpu) != kept.end();
    if (repeated && on_repeat == OnRepeat::empty_the_list) return {};
    if (repeated && on_repeat == OnRepeat::end_the_list) break;
    if (!repeated) kept.push_back(*gpu);
  }
  return kept;
}

std::optional<VisibleGpu> by_ordinal(const Gpus& gpus, std::optional<long> ordinal) {
  if (!ordinal || *ordinal < 0 || *ordinal >= std::ssize(gpus)) return std::nullopt;
  return gpus[static_cast<std::size_t>(*ordinal)];
}

/// The GPUs and MIG instances whose UUID begins with `prefix`.
Gpus by_uuid(const Node& node, const Gpus& gpus, std::string_view prefix) {
  Gpus found;
  if (prefix.size() <= std::string_view("GPU-").size()) return found;
  for (const VisibleGpu& each : gpus) {
    if (uuid(node, each.gpu).starts_with(prefix)) found.push_back(each);
    for (unsigned instance = 0; instance < node.mig_instances(each.gpu); ++instance) {
      if (mig_uuid(each.gpu, instance).starts_with(prefix)) found.push_back({each.gpu, instance});
    }
  }
  return found;
}

std::optional<VisibleGpu> only(const Gpus& gpus) {
  return gpus.size() == 1 ? std::optional(gpus.front()) : std::nullopt;
}

Gpus through_cuda(const Node& node, Gpus gpus) {
  if (environment_variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID")
    std::ranges::sort(gpus, {}, &VisibleGpu::gpu);
  std::optional<bool> by_number;  // The first item decides.
  return filter(gpus, environment_variable("CUDA_VISIBLE_DEVICES"), OnRepeat::empty_the_list,
                [&](std::string_view untrimmed) -> std::optional<VisibleGpu> {
                  const std::string item(trim(untrimmed));
                  const bool number = std::isdigit(static_cast<unsigned char>(item[0])) != 0;
                  if (by_number.value_or(number) != number) return std::nullopt;
                  by_number = number;
                  return number ? by_ordinal(gpus, std::strtol(item.c_str(), nullptr, 10))
                                : only(by_uuid(node, gpus, item));
                });
}

Gpus through_rocr(const Node& node, const Gpus& gpus) {
  return filter(gpus, environment_variable("ROCR_VISIBLE_DEVICES"), OnRepeat::end_the_list,
                [&](std::string_view untrimmed) {
                  const std::string item = lower_case(trim(untrimmed));
                  if (item.starts_with("gpu-")) return only(by_uuid(node, gpus, "GPU" + item.substr(3)));
                  char* rest = nullptr;
                  const long ordinal = std::strtol(item.c_str(), &rest, 0);
                  return item.empty() || *rest != '\0' ? std::nullopt : by_ordinal(gpus, ordinal);
                });
}

Gpus through_hip(const Node& node, const Gpus& gpus) {
  auto variable = environment_variable("HIP_VISIBLE_DEVICES");
  if (!variable) variable = environment_variable("CUDA_VISIBLE_DEVICES");
  return filter(gpus, variable, OnRepeat::skip_it, [&](std::string_view item) {
    if (item.starts_with("GPU-")) return by_ordinal(by_uuid(node, gpus, item), 0);
    const bool padded = item.size() > 1 && item.starts_with('0');
    return padded ? std::nullopt : by_ordinal(gpus, parse_integer<long>(item));
  });
}

}  // namespace

std::vector<VisibleGpu> visible_gpus(const Node& node) {
  Gpus gpus;
  for (const unsigned gpu : runtime_order(node)) gpus.push_back({gpu, std::nullopt});
  return node.driver.vendor == Vendor::nvidia ? through_cuda(node, gpus)
                                              : through_hip(node, through_rocr(node, gpus));
}

}  // namespace gputare::sim
