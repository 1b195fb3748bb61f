#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "record/model/gpu.hpp"

// Known loads. `gputare load --serve` takes these requests on its standard input, a socket, and answers each
// in turn with its events and then a `Reply`, which has an error if any of the events has. Requests may be
// sent ahead. Between steps a GPU is idle, and holds only its context. The load ends when the link closes.

namespace gputare {

enum class LoadKind {
  idle,
  duty_cycle,
  sm_count,
  occupancy,
  tensor,
  dram,
  fp64,
  fp32,
  fp16,
  pcie_tx,
  pcie_rx,
  nvlink_tx,
  nvlink_rx,
  memory,
};

constexpr auto names(LoadKind /*tag*/) {
  using enum LoadKind;
  return std::to_array<Named<LoadKind>>({{idle, "idle"},
                                         {duty_cycle, "duty-cycle"},
                                         {sm_count, "sm-count"},
                                         {occupancy, "occupancy"},
                                         {tensor, "tensor"},
                                         {dram, "dram"},
                                         {fp64, "fp64"},
                                         {fp32, "fp32"},
                                         {fp16, "fp16"},
                                         {pcie_tx, "pcie-tx"},
                                         {pcie_rx, "pcie-rx"},
                                         {nvlink_tx, "nvlink-tx"},
                                         {nvlink_rx, "nvlink-rx"},
                                         {memory, "memory"}});
}

/// The DCGM field, 1001 to 1012, that shows a load.
constexpr std::optional<int> field_of(LoadKind kind) {
  if (kind == LoadKind::idle || kind == LoadKind::memory) return std::nullopt;
  return 1000 + static_cast<int>(kind);
}

constexpr std::optional<LoadKind> load_for_field(int field) {
  for (const auto& row : names(LoadKind{}))
    if (field_of(row.value) == field) return row.value;
  return std::nullopt;
}

/// The first request. It starts a worker for each GPU, and each answers with `LoadOpened`.
struct OpenLoad {
  static constexpr std::string_view tag = "open-load";

  std::vector<GpuInfo> gpus;
  /// Other GPUs that may be the far end of an NVLink load. Each of `gpus` may be that too.
  std::vector<GpuInfo> peers;
  /// A worker that spends longer in one call of the driver is hung.
  Seconds driver_timeout{30};
};

/// One step, on all of `gpus` at once. Each answers with `LoadApplied`.
struct ApplyLoad {
  static constexpr std::string_view tag = "apply-load";

  /// The caller's own number, which comes back in the events.
  int step = 0;
  std::vector<std::string> gpus;
  LoadKind kind = LoadKind::idle;
  /// For `sm_count` a share of the SMs, for `occupancy` of each SM's threads, for `memory` of what is free,
  /// and for the others of the time. At 0 nothing runs.
  Ratio level{1};
  /// The duration counts from when the load is ready. Without one, the step lasts until `EndLoad`.
  std::optional<Seconds> duration;
  /// The size of a `memory` load, in place of the level.
  std::optional<Bytes> bytes;
  /// Reports the step in stretches of this length, an event for each.
  std::optional<Seconds> report_interval;
};

/// Cuts short the steps that were sent before it. They are reported as far as they got.
struct EndLoad {
  static constexpr std::string_view tag = "end-load";
};

struct UnsupportedLoad {
  LoadKind kind = LoadKind::idle;
  std::string reason;
};

/// A worker has a context on this GPU. With `error`, it has none, and only `gpu` means anything.
struct LoadOpened {
  static constexpr std::string_view tag = "load-opened";

  std::string gpu;
  /// The worker's PID, in its own namespace.
  int pid = 0;
  /// SMs, or AMD's compute units.
  int sm_count = 0;
  int threads_per_sm = 0;
  /// NVIDIA's compute capability, as 90 for 9.0.
  std::optional<int> compute_capability;
  /// AMD's name of the architecture, such as "gfx942".
  std::optional<std::string> gfx_name;
  /// The highest memory clock. DRAM moves at most 2 x clock x bits / 8 bytes a second.
  std::optional<Megahertz> memory_clock;
  std::optional<int> memory_bus_bits;
  /// The next GPU in a ring. During an NVLink step the worker has a context there too.
  std::optional<std::string> nvlink_peer;
  /// Set if the load reaches only this part of the GPU: a MIG instance, or one of AMD's partitions.
  std::optional<std::string> part;
  std::vector<UnsupportedLoad> unsupported;
  std::optional<Error> error;
};

/// What a step really did on one GPU. With `error`, the numbers mean nothing.
struct LoadApplied {
  static constexpr std::string_view tag = "load-applied";

  int step = 0;
  std::string gpu;
  LoadKind kind = LoadKind::idle;
  /// The level that was ordered.
  Ratio level{0};
  /// The buffers are allocated and the kernel is tried out before the start, and they are freed after the
  /// end.
  Time start;
  Time end;

  /// The share of that time in which a kernel ran. Copies over PCIe and NVLink are no kernels.
  Ratio busy{0};
  /// While a kernel ran: the share of the SMs that it had, and its threads over all that the GPU can hold.
  /// Multiply by `busy` for a mean over the step.
  Ratio sm_share{0};
  Ratio occupancy{0};
  /// The step's own buffers on the GPU, beyond the context.
  Bytes held{0};

  /// The work as the kernels counted it. DRAM bytes count once as read and once as written.
  std::optional<Count> flop;
  std::optional<Bytes> moved;
  /// One SM's cycles and the GPU's own timer, over the same stretches of the kernels: the true clock.
  std::optional<Count> cycles;
  std::optional<Seconds> cycles_time;

  /// The kernel or the call that did the work, such as "tensor_wgmma".
  std::string method;
  /// What a user should know, such as why a slower kernel stood in.
  std::optional<std::string> remark;
  std::optional<Error> error;
};

}  // namespace gputare
