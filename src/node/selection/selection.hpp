#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/gpu.hpp"

namespace gputare {

using ReadVariable = std::function<std::optional<std::string>(const char* name)>;

/// A variable to set for CMD or, with no value, to remove.
struct VariableChange {
  std::string name;
  std::optional<std::string> value;

  bool operator==(const VariableChange&) const = default;
};

struct Selection {
  /// Indexes of `GpuInfo`, never empty, each once, in the order that CMD will see them.
  std::vector<int> indexes;
  /// The changes to CMD's environment that make it see just these GPUs.
  std::vector<VariableChange> environment;
  std::vector<std::string> warnings;
  /// The UUIDs of the MIG instances that were named, on GPUs that were not also named as a whole.
  std::vector<std::string> instances;
};

/// Selects the GPUs of --gpus LIST: indexes, ranges, UUIDs or their prefixes, PCI addresses, or "all". GPUs
/// that have an `error` are selected like any other; the caller decides about them.
Result<Selection> select_listed(std::span<const GpuInfo> gpus, std::string_view list);

/// The GPUs that CMD would see under CUDA_, ROCR_ and HIP_VISIBLE_DEVICES.
Result<Selection> select_visible(std::span<const GpuInfo> gpus, const ReadVariable& variable);

}  // namespace gputare
