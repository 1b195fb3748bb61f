#include "node/load/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace gputare::load {
namespace {

constexpr unsigned warp_threads = 32;
constexpr unsigned widest_block = 1024;
constexpr int first_with_mma = 75;
constexpr int first_with_k16 = 80;
constexpr int hopper = 90;

unsigned share_of(double share, double whole) {
  return static_cast<unsigned>(std::max(1.0, std::round(share * whole)));
}

/// Blocks of 256 threads, this many to an SM.
Grid filling(const Device& device, unsigned blocks_per_sm) {
  return {static_cast<unsigned>(device.facts().sm_count) * blocks_per_sm, 256};
}

Grid spin_grid(const LoadOpened& facts, const ApplyLoad& order) {
  const auto sms = static_cast<unsigned>(facts.sm_count);
  if (order.kind == LoadKind::duty_cycle) return {sms, warp_threads};
  if (order.kind == LoadKind::sm_count) return {share_of(order.level.value, sms), warp_threads};
  const unsigned warps = share_of(order.level.value, 1.0 * facts.threads_per_sm / warp_threads);
  const unsigned blocks_per_sm = (warps * warp_threads + widest_block - 1) / widest_block;
  return {sms * blocks_per_sm, warps / blocks_per_sm * warp_threads};
}

Prepared prepare_tensor(Device& device) {
  const int capability = device.facts().compute_capability.value_or(0);
  std::optional<std::string> remark;
  if (capability == hopper) {
    auto fastest = prepare_timed_kernel(device, "tensor_wgmma", filling(device, 1), Load::Unit::flop);
    if (fastest) return fastest;
    remark = "mma.sync stands in for wgmma, and cannot reach this GPU's peak: " + fastest.error().what;
  }
  auto prepared =
      prepare_timed_kernel(device, capability >= first_with_k16 ? "tensor_mma_k16" : "tensor_mma_k8",
                           filling(device, 2), Load::Unit::flop);
  if (prepared) (*prepared)->traits.remark = remark;
  return prepared;
}

Result<std::size_t> bytes_to_hold(Device& device, const ApplyLoad& order) {
  // The runtime needs a little for its own tables.
  constexpr Bytes margin = mebibytes(64);
  constexpr double page = mebibytes(2).value;
  if (order.bytes) return static_cast<std::size_t>(std::min(order.bytes->value, 0x1p60));
  return device.free_memory().map([&](Bytes free) {
    const Bytes wanted = std::min(free * order.level.value, free - margin);
    return static_cast<std::size_t>(std::max(1.0, std::floor(wanted.value / page)) * page);
  });
}

Prepared prepare_kind(Device& device, const ApplyLoad& order) {
  using enum LoadKind;
  switch (order.kind) {
    case duty_cycle:
    case sm_count:
    case occupancy:
      return prepare_timed_kernel(device, "spin", spin_grid(device.facts(), order), Load::Unit::none);
    case tensor: return prepare_tensor(device);
    case fp64:
    case fp32:
    case fp16:
      return prepare_timed_kernel(device, std::string{name_of(order.kind)}, filling(device, 4),
                                  Load::Unit::flop);
    case dram: return prepare_dram(device);
    case pcie_tx: return prepare_transfer(device, MemoryKind::gpu, MemoryKind::host);
    case pcie_rx: return prepare_transfer(device, MemoryKind::host, MemoryKind::gpu);
    case nvlink_tx: return prepare_transfer(device, MemoryKind::gpu, MemoryKind::peer);
    case nvlink_rx: return prepare_transfer(device, MemoryKind::peer, MemoryKind::gpu);
    case memory:
      return bytes_to_hold(device, order).and_then([&](std::size_t bytes) {
        return prepare_held_memory(device, bytes);
      });
    case idle: break;
  }
  return prepare_held_memory(device, 0);
}

}  // namespace

Prepared prepare(Device& device, const ApplyLoad& order) {
  using enum LoadKind;
  if (order.level.value == 0 && (order.kind != memory || !order.bytes)) return prepare_held_memory(device, 0);
  auto prepared = prepare_kind(device, order);
  if (prepared && order.kind != idle && order.kind != memory)
    (*prepared)->traits.duty = order.kind == sm_count || order.kind == occupancy ? 1 : order.level.value;
  return prepared;
}

std::vector<UnsupportedLoad> unsupported_loads(const LoadOpened& facts, bool had_peers) {
  using enum LoadKind;
  std::vector<UnsupportedLoad> unsupported;
  const auto refuse = [&](std::initializer_list<LoadKind> kinds, const char* reason) {
    for (const LoadKind kind : kinds) unsupported.push_back({kind, reason});
  };
  if (!facts.compute_capability) {
    refuse({sm_count, occupancy, tensor, nvlink_tx, nvlink_rx}, "it is for NVIDIA GPUs only");
    return unsupported;
  }
  if (*facts.compute_capability < first_with_mma)
    refuse({tensor}, "it needs compute capability 7.5 or later");
  if (facts.nvlink_peer) return unsupported;
  refuse({nvlink_tx, nvlink_rx}, facts.part  ? "a MIG instance cannot use NVLink"
                                 : had_peers ? "none of the other chosen GPUs is linked to it by NVLink"
                                             : "it needs a second chosen GPU, at the far end of the link");
  return unsupported;
}

Error wrong_result(std::string_view method) {
  return {fmt::format("{} failed its self-check: the GPU gave a wrong result", method),
          "look for GPU errors in dmesg. If every GPU of this model fails so, the fault is gputare's: please "
          "report it"};
}

Error missing_work(std::string_view method, std::string_view detail) {
  return {fmt::format("{} did not do its work: {}", method, detail),
          "check that nothing intercepts the GPU's runtime (LD_PRELOAD), and look for GPU errors in dmesg"};
}

}  // namespace gputare::load
