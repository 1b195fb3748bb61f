#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "base/quantity_text.hpp"
#include "node/load/load.hpp"
#include "node/load/tally.hpp"

namespace gputare::load {
namespace {

constexpr Seconds trial_length = 2ms;

/// A load whose batch is one launch, with a tally as its first parameter.
class KernelLoad : public Load {
 protected:
  explicit KernelLoad(ComputeDevice& device) : device_(device) {}

  Result<> open(const std::string& name) {
    traits.method = name;
    return device_.kernel(name)
        .and_then([&](const Kernel& kernel) {
          kernel_ = kernel;
          return device_.allocate(MemoryKind::gpu, sizeof(Tally));
        })
        .and_then([&](const Allocation& tally) {
          tally_ = tally;
          return device_.allocate(MemoryKind::host, slots * sizeof(Tally));
        })
        .map([&](const Allocation& copies) { copies_ = copies; });
  }

  void launch(std::size_t slot, Grid grid, std::vector<std::uint64_t> parameters) {
    const Address tally = address_of(tally_.get());
    parameters.insert(parameters.begin(), tally);
    copy_in(slot) = {};
    device_.set(tally, 0, sizeof(Tally));
    device_.launch(kernel_, grid, parameters);
    device_.copy(address_of(&copy_in(slot)), tally, sizeof(Tally));
    device_.mark(slot);
  }

  Result<Tally> tally_of(std::size_t slot) {
    if (const auto waited = device_.wait(slot); !waited) return fail(waited.error());
    const Tally& tally = copy_in(slot);
    if (tally.wrong != 0) return fail(wrong_result(name()));
    if (tally.work == 0) return fail(missing_work(name(), "it counted none"));
    return tally;
  }

  [[nodiscard]] Batch batch_of(const Tally& tally, Grid grid) const {
    int sms = 0;
    for (const std::uint32_t bits : tally.sms) sms += std::popcount(bits);
    const auto ticks = static_cast<double>(std::max(tally.ended, tally.began) - tally.began);
    return {.took = Seconds{ticks / device_.ticks_per_second()},
            .work = static_cast<double>(tally.work),
            .cycles = static_cast<double>(tally.cycles),
            .sms = sms > 0 ? sms : std::min(device_.facts().sm_count, static_cast<int>(grid.blocks))};
  }

  [[nodiscard]] std::string name() const { return "the kernel " + kernel_.name; }

  ComputeDevice& device_;

 private:
  Tally& copy_in(std::size_t slot) { return static_cast<Tally*>(copies_.get())[slot]; }

  Kernel kernel_;
  Allocation tally_;
  Allocation copies_;
};

/// A kernel that watches the GPU's timer, and so needs no calibration.
class TimedKernel final : public KernelLoad {
 public:
  TimedKernel(ComputeDevice& device, Grid grid) : KernelLoad(device), grid_(grid) {}

  Result<> prepare(const std::string& kernel, Unit unit) {
    const auto& facts = device_.facts();
    traits.unit = unit;
    traits.occupancy = std::min(1.0, static_cast<double>(threads()) / facts.sm_count / facts.threads_per_sm);
    return open(kernel)
        .and_then([&] { return try_out(*this, trial_length); })
        .map([](const Batch& /*trial*/) {});
  }

  void start(std::size_t slot, Seconds length) override {
    launch(slot, grid_, {static_cast<std::uint64_t>(length.count() * device_.ticks_per_second()), 1});
  }

  Result<Batch> collect(std::size_t slot) override {
    return tally_of(slot).and_then([&](const Tally& tally) -> Result<Batch> {
      if (tally.threads == threads()) return batch_of(tally, grid_);
      return fail(
          missing_work(name(), fmt::format("{} of its {} threads finished", tally.threads, threads())));
    });
  }

 private:
  [[nodiscard]] std::uint64_t threads() const { return std::uint64_t{grid_.blocks} * grid_.threads; }

  Grid grid_;
};

/// Copies to and fro, so that what one batch wrote is checked when a later one reads it.
class DramCopy final : public KernelLoad {
 public:
  explicit DramCopy(ComputeDevice& device) : KernelLoad(device) {}

  Result<> prepare() {
    if (auto ready = open("dram_copy").and_then([&] { return allocate(); }); !ready) return ready;
    traits.unit = Unit::bytes;
    traits.occupancy = 1;
    const auto fill = device_.kernel("dram_fill");
    if (!fill) return fail(fill.error());
    std::array source{address_of(source_.get())};
    device_.launch(*fill, {static_cast<unsigned>(tiles_ * tile_bytes / 16 / block_threads), block_threads},
                   source);
    device_.set(address_of(target_.get()), 0, tiles_ * tile_bytes);
    // Copy once each way, after which both buffers hold the pattern.
    for (int lap = 0; lap < 2; ++lap) {
      copy_tiles(0, static_cast<unsigned>(tiles_));
      if (const auto copied = collect(0); !copied) return fail(copied.error());
    }
    return {};
  }

  void start(std::size_t slot, Seconds length) override {
    // HIP takes fewer than 2^32 threads in a launch.
    constexpr double most_tiles = 0x1p23;
    copy_tiles(slot, static_cast<unsigned>(std::clamp(length.count() * tiles_per_second_, 1.0, most_tiles)));
  }

  Result<Batch> collect(std::size_t slot) override {
    const Grid grid{blocks_.at(slot), block_threads};
    return tally_of(slot).and_then([&](const Tally& tally) -> Result<Batch> {
      const std::uint64_t due = 2 * tile_bytes * grid.blocks;
      if (tally.work != due)
        return fail(missing_work(name(), fmt::format("it counted {} of {} bytes", tally.work, due)));
      const Batch batch = batch_of(tally, grid);
      if (batch.took > shortest_measure) tiles_per_second_ = grid.blocks / batch.took.count();
      return batch;
    });
  }

 private:
  static constexpr unsigned block_threads = 256;
  static constexpr std::size_t tile_bytes = 16384;
  static constexpr Seconds shortest_measure = 100us;
  /// The largest caches, such as MI300X's, have 256 MiB.
  static constexpr Bytes best_buffer = gibibytes(2);
  static constexpr Bytes least_buffer = mebibytes(256);

  Result<> allocate() {
    const auto free = device_.free_memory();
    if (!free) return fail(free.error());
    if (*free < least_buffer * 3)
      return fail(fmt::format("out of memory: a copy that no cache can serve needs {}, and {} is free",
                              to_text(least_buffer * 3), to_text(*free)),
                  "see what holds the GPU's memory with gputare who");
    const auto bytes = std::bit_floor(static_cast<std::size_t>(std::min(best_buffer.value, free->value / 3)));
    tiles_ = bytes / tile_bytes;
    traits.held = {2 * static_cast<double>(bytes)};
    for (Allocation* const buffer : {&source_, &target_}) {
      const auto memory = device_.allocate(MemoryKind::gpu, bytes);
      if (!memory) return fail(memory.error());
      *buffer = *memory;
    }
    return {};
  }

  // Each batch goes on where the last one stopped, so even a short one finds nothing in the cache.
  void copy_tiles(std::size_t slot, unsigned count) {
    blocks_.at(slot) = count;
    launch(slot, {count, block_threads},
           {address_of(source_.get()), address_of(target_.get()), next_tile_, tiles_});
    if (next_tile_ + count >= tiles_) std::swap(source_, target_);
    next_tile_ = (next_tile_ + count) % tiles_;
  }

  Allocation source_;
  Allocation target_;
  std::size_t tiles_ = 0;
  std::size_t next_tile_ = 0;
  double tiles_per_second_ = 1e7;
  std::array<unsigned, slots> blocks_{};
};

}  // namespace

Prepared prepare_timed_kernel(ComputeDevice& device, const std::string& kernel, Grid grid, Load::Unit unit) {
  auto load = std::make_unique<TimedKernel>(device, grid);
  if (const auto ready = load->prepare(kernel, unit); !ready) return fail(ready.error());
  return load;
}

Prepared prepare_dram(ComputeDevice& device) {
  auto load = std::make_unique<DramCopy>(device);
  if (const auto ready = load->prepare(); !ready) return fail(ready.error());
  return load;
}

}  // namespace gputare::load
