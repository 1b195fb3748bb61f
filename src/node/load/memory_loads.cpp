#include <algorithm>

#include "base/quantity_text.hpp"
#include "node/load/load.hpp"

namespace gputare::load {
namespace {

/// Writes and reads single words of any memory, through a word of pinned memory.
class WordProbe {
 public:
  static constexpr std::size_t word_bytes = sizeof(std::uint64_t);

  explicit WordProbe(ComputeDevice& device) : device_(device) {}

  Result<> open() {
    return device_.allocate(MemoryKind::host, word_bytes).map([&](const Allocation& memory) {
      word_ = memory;
    });
  }

  Result<> write(Address target, std::uint64_t value) {
    word() = value;
    device_.copy(target, address_of(&word()), word_bytes);
    return device_.finish();
  }

  Result<> expect(Address source, std::uint64_t value, std::string_view method) {
    word() = ~value;
    device_.copy(address_of(&word()), source, word_bytes);
    return device_.finish().and_then([&]() -> Result<> {
      if (word() == ~value) return fail(missing_work(method, "nothing came back from the GPU"));
      return word() == value ? Result<>{} : fail(wrong_result(method));
    });
  }

 private:
  std::uint64_t& word() { return *static_cast<std::uint64_t*>(word_.get()); }

  ComputeDevice& device_;
  Allocation word_;
};

/// Copies by the GPU's copy engines, over PCIe or NVLink.
class Transfer final : public Load {
 public:
  explicit Transfer(ComputeDevice& device) : device_(device) {}

  Result<> prepare(MemoryKind from, MemoryKind to) {
    const bool over_nvlink = from == MemoryKind::peer || to == MemoryKind::peer;
    size_ = static_cast<std::size_t>(mebibytes(over_nvlink ? 256 : 64).value);
    traits = {.method = over_nvlink ? "peer copy" : "pinned copy",
              .unit = Unit::bytes,
              .held = {static_cast<double>(size_)}};
    return probe_.open()
        .and_then([&] { return device_.allocate(from, size_); })
        .and_then([&](const Allocation& source) {
          source_ = source;
          return device_.allocate(to, size_);
        })
        .and_then([&](const Allocation& target) {
          target_ = target;
          return check_at_end();
        });
  }

  void start(std::size_t slot, Seconds length) override {
    constexpr std::size_t grain = 65536;
    queue(slot, (static_cast<std::size_t>(length.count() * bytes_per_second_) / grain + 1) * grain);
  }

  Result<Batch> collect(std::size_t slot) override {
    return device_.wait(slots + slot)
        .and_then([&] { return device_.time_between(slot, slots + slot); })
        .and_then([&](Seconds took) -> Result<Batch> {
          const auto bytes = static_cast<double>(queued_.at(slot));
          if (took.count() * beyond_any_link < bytes)
            return fail(missing_work("the copy", "it took no time"));
          bytes_per_second_ = bytes / took.count();
          return Batch{.took = took, .work = bytes};
        });
  }

  /// A copy engine checks nothing, so a fresh number goes through each end of the buffer.
  Result<> check_at_end() override {
    const auto token = static_cast<std::uint64_t>(BootClock::now().time_since_epoch().count());
    const std::array<std::size_t, 2> ends{0, size_ - WordProbe::word_bytes};
    Result<> result;
    for (const std::size_t end : ends)
      if (result) result = probe_.write(address_of(source_.get()) + end, token + end);
    if (!result) return result;
    queue(0, size_);
    result = collect(0).map([](const Batch& /*trial*/) {});
    for (const std::size_t end : ends)
      if (result) result = probe_.expect(address_of(target_.get()) + end, token + end, "the copy");
    return result;
  }

 private:
  static constexpr double beyond_any_link = 1e13;

  void queue(std::size_t slot, std::size_t bytes) {
    queued_.at(slot) = bytes;
    device_.mark(slot);
    for (std::size_t done = 0; done < bytes; done += size_)
      device_.copy(address_of(target_.get()), address_of(source_.get()), std::min(size_, bytes - done));
    device_.mark(slots + slot);
  }

  ComputeDevice& device_;
  WordProbe probe_{device_};
  Allocation source_;
  Allocation target_;
  std::size_t size_ = 0;
  double bytes_per_second_ = 0;
  std::array<std::size_t, slots> queued_{};
};

/// Holds memory and runs nothing. With no bytes it is the idle load.
class HeldMemory final : public Load {
 public:
  explicit HeldMemory(ComputeDevice& device) : device_(device) {}

  Result<> prepare(std::size_t bytes) {
    traits = {.method = bytes == 0 ? "none" : "allocation", .held = {static_cast<double>(bytes)}};
    if (bytes == 0) return {};
    size_ = std::max(bytes, WordProbe::word_bytes);
    if (auto opened = probe_.open(); !opened) return opened;
    const auto memory = device_.allocate(MemoryKind::gpu, size_);
    if (!memory) return failed_to("hold " + to_text(traits.held), memory.error());
    memory_ = *memory;
    // Where the GPU shares the host's memory, a page that nobody has written is not yet held.
    device_.set(address_of(memory_.get()), filler, size_);
    return check_at_end();
  }

  void start(std::size_t /*slot*/, Seconds /*length*/) override {}
  Result<Batch> collect(std::size_t /*slot*/) override { return Batch{}; }

  Result<> check_at_end() override {
    if (!memory_) return {};
    const Address last =
        address_of(memory_.get()) + (size_ / WordProbe::word_bytes - 1) * WordProbe::word_bytes;
    return probe_.expect(last, filler * 0x0101010101010101ULL, "the held memory");
  }

 private:
  static constexpr unsigned char filler = 0xa5;

  ComputeDevice& device_;
  WordProbe probe_{device_};
  Allocation memory_;
  std::size_t size_ = 0;
};

}  // namespace

Prepared prepare_transfer(ComputeDevice& device, MemoryKind from, MemoryKind to) {
  auto load = std::make_unique<Transfer>(device);
  if (const auto ready = load->prepare(from, to); !ready) return fail(ready.error());
  return load;
}

Prepared prepare_held_memory(ComputeDevice& device, std::size_t bytes) {
  auto load = std::make_unique<HeldMemory>(device);
  if (const auto ready = load->prepare(bytes); !ready) return fail(ready.error());
  return load;
}

}  // namespace gputare::load
