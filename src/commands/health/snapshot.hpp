#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "commands/health/deadline.hpp"
#include "commands/health/options.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare::health {

/// Why there are no readings.
struct Unread {
  Error error;
  /// Set if nothing shows that the GPU or its driver is at fault: time ran out, or this user may not open it.
  bool blameless = false;
};

struct GpuSnapshot {
  GpuState state;
  std::optional<Unread> unread;
};

/// A snapshot of a node, with every reading that there is.
struct NodeSnapshot {
  /// This is empty if the drivers never answered.
  Hello hello;
  /// The GPUs that --gpus names, or all.
  std::vector<GpuSnapshot> gpus;
  /// Set if no GPU was read.
  std::optional<Unread> unread;
  /// How long NVIDIA's driver took to start.
  Seconds start_time{0};
};

/// Reads the node, and ends by `deadline`. A GPU that hangs or is lost does not hide the others. While
/// `may_improve` holds for some GPU, all are read again, for up to --empty-within.
NodeSnapshot read_node(CheckOptions options, const Deadline& deadline,
                       const std::function<bool(const Hello&, const GpuSnapshot&)>& may_improve = {});

struct NamedReading {
  using Value = std::variant<double, bool, std::string>;

  /// Its key in JSON.
  std::string_view key;
  Reading<Value> value;
};

/// A GPU's sample and its health. What one snapshot cannot read, such as a rate, is left out.
std::vector<NamedReading> readings_of(const GpuSnapshot& gpu);

}  // namespace gputare::health
