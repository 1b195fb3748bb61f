#include "node/load/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <thread>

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
Grid filling(const ComputeDevice& device, unsigned blocks_per_sm) {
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

Prepared prepare_tensor(ComputeDevice& device) {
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

Result<std::size_t> bytes_to_hold(ComputeDevice& device, const ApplyLoad& order) {
  // The runtime needs a little for its own tables.
  constexpr Bytes margin = mebibytes(64);
  constexpr double page = mebibytes(2).value;
  if (order.bytes) return static_cast<std::size_t>(std::min(order.bytes->value, 0x1p60));
  return device.free_memory().map([&](Bytes free) {
    const Bytes wanted = std::min(free * order.level.value, free - margin);
    return static_cast<std::size_t>(std::max(1.0, std::floor(wanted.value / page)) * page);
  });
}

Prepared prepare_kind(ComputeDevice& device, const ApplyLoad& order) {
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

// The period is well within the window of any utilization sensor, and long beside the microseconds between
// two launches.
constexpr Seconds period = 20ms;
constexpr Seconds shortest_batch = 20us;

/// The batches since the last report.
struct Stretch {
  Time start;
  Seconds took{0};
  double work = 0;
  double cycles = 0;
  double sm_seconds = 0;

  void add(const Batch& batch) {
    took += batch.took;
    work += batch.work;
    cycles += batch.cycles;
    sm_seconds += batch.sms * batch.took.count();
  }
};

LoadApplied event_for(const ApplyLoad& order, Time start) {
  return {
      .step = order.step, .kind = order.kind, .level = order.level, .start = start, .end = BootClock::now()};
}

/// Keeps a load running for its share of the time.
class Pacer {
 public:
  Pacer(const ApplyLoad& order, Load& load, int sm_count) : order_(order), load_(load), sm_count_(sm_count) {}

  /// Returns the last stretch, having reported the others.
  Result<LoadApplied> run(const std::function<bool()>& must_end, const StretchSink& report) {
    while (!must_end() && left() > 0s) {
      if (const auto done = load_.traits.duty >= 1 ? keep_full() : run_one_period(); !done)
        return fail(done.error());
      if (order_.report_interval && elapsed() >= next_report_ + *order_.report_interval &&
          left() > 5 * period) {
        next_report_ = std::max(next_report_ + *order_.report_interval, elapsed() - period);
        report(close_stretch());
      }
    }
    while (!queued_.empty())
      if (const auto done = collect_oldest(); !done) return fail(done.error());
    LoadApplied last = close_stretch();
    return load_.check_at_end().map([&] { return last; });
  }

 private:
  [[nodiscard]] Seconds elapsed() const { return BootClock::now() - start_; }
  [[nodiscard]] Seconds left() const { return order_.duration.value_or(Seconds::max()) - elapsed(); }

  void queue(Seconds length) {
    load_.start(started_++ % Load::slots, length);
    queued_.push_back(length);
  }

  Result<> collect_oldest() {
    const std::size_t slot = (started_ - queued_.size()) % Load::slots;
    queued_.pop_front();
    return load_.collect(slot).map([&](const Batch& batch) {
      stretch_.add(batch);
      took_ += batch.took;
    });
  }

  // With batches waiting in the stream, the GPU stays busy while this thread is kept from its CPU.
  Result<> keep_full() {
    Seconds unplanned = left();
    for (const Seconds length : queued_) unplanned -= length;
    for (; queued_.size() < Load::slots && unplanned > shortest_batch; unplanned -= period)
      queue(std::min(period, unplanned));
    return queued_.empty() ? Result<>{} : collect_oldest();
  }

  // Each batch makes up for what the earlier ones fell short by, or ran over.
  Result<> run_one_period() {
    const Seconds period_end = elapsed() + std::min(period, left());
    const Seconds owed = std::min({load_.traits.duty * period_end - took_, 2 * period, left()});
    if (owed >= shortest_batch) {
      queue(owed);
      if (auto done = collect_oldest(); !done) return done;
    }
    std::this_thread::sleep_for(period_end - elapsed());
    return {};
  }

  LoadApplied close_stretch() {
    const auto& traits = load_.traits;
    LoadApplied event = event_for(order_, stretch_.start);
    event.held = traits.held;
    event.method = traits.method;
    event.remark = traits.remark;
    if (traits.occupancy > 0 && stretch_.took > 0s) {
      event.busy = {std::min(1.0, stretch_.took / Seconds{event.end - event.start})};
      event.sm_share = {stretch_.sm_seconds / stretch_.took.count() / sm_count_};
      event.occupancy = {traits.occupancy};
    }
    if (traits.unit == Load::Unit::flop) event.flop = Count{stretch_.work};
    if (traits.unit == Load::Unit::bytes) event.moved = Bytes{stretch_.work};
    if (stretch_.cycles > 0) {
      event.cycles = Count{stretch_.cycles};
      event.cycles_time = stretch_.took;
    }
    stretch_ = {.start = event.end};
    return event;
  }

  const ApplyLoad& order_;
  Load& load_;
  int sm_count_;
  Time start_ = BootClock::now();
  Seconds next_report_{0};
  Seconds took_{0};
  Stretch stretch_{.start = start_};
  std::size_t started_ = 0;
  /// The lengths of the batches under way, oldest first.
  std::deque<Seconds> queued_;
};

Result<LoadApplied> prepare_and_run(ComputeDevice& device, const ApplyLoad& order,
                                    const std::function<bool()>& must_end, const StretchSink& report) {
  const auto load = prepare(device, order);
  if (!load) return fail(load.error());
  auto last = Pacer{order, **load, device.facts().sm_count}.run(must_end, report);
  // After a failure, batches may still be using the memory that is about to be freed.
  if (!last) static_cast<void>(device.finish());
  return last;
}

}  // namespace

Prepared prepare(ComputeDevice& device, const ApplyLoad& order) {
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

void run_step(ComputeDevice& device, const ApplyLoad& order, const std::function<bool()>& must_end,
              const StretchSink& report) {
  const Time start = BootClock::now();
  const auto last = prepare_and_run(device, order, must_end, report);
  LoadApplied event = last.value_or(event_for(order, start));
  event.error = error_of(last);
  report(std::move(event));
}

}  // namespace gputare::load
