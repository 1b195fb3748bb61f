#include <fmt/format.h>

#include <cstdlib>

#include "base/os/files.hpp"
#include "node/load/device.hpp"
#include "node/load/hip_api.hpp"
#include "node/load/kernel_sources.hpp"
#include "node/load/libraries.hpp"
#include "node/selection/runtime_devices.hpp"

namespace gputare::load {
namespace {

// hipDeviceAttributeWallClockRate, which the first releases of ROCm 5 lack. Their GPUs tick at 100 MHz.
constexpr unsigned timer_khz_attribute = 10017;
constexpr int usual_timer_khz = 100'000;

/// The GPU that a code object was compiled for.
std::optional<std::string> target_of(std::string_view code) {
  constexpr std::string_view triple = "amdgcn-amd-amdhsa--";
  const auto start = code.find(fmt::format("{}gfx", triple));
  if (start == std::string_view::npos) return std::nullopt;
  code.remove_prefix(start + triple.size());
  return std::string{code.substr(0, code.find_first_not_of("0123456789abcdefgx"))};
}

class HipDevice final : public ComputeDevice {
 public:
  HipDevice(void* runtime, void* compiler) : api_{runtime}, compiler_{compiler} {}

  Result<> open(const GpuInfo& gpu) {
    const auto device = find(gpu);
    if (!device) return fail(device.error());
    call_(api_.set_device, *device);
    api_.set_flags(hip::sleep_in_waits);
    read_facts(*device);
    call_(api_.create_stream, &stream_, hip::non_blocking_stream);
    for (auto& event : events_) call_(api_.create_event, &event, hip::sleeping_event);
    return call_.outcome().and_then([&] { return compile(); }).and_then([&] {
      facts_.gfx_name = target_of(code_);
      call_(api_.load_module, &module_, code_.data());
      return call_.outcome();
    });
  }

  [[nodiscard]] const LoadOpened& facts() const override { return facts_; }
  [[nodiscard]] double ticks_per_second() const override { return timer_khz_ * 1e3; }

  Result<Bytes> free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    call_(api_.memory_info, &free, &total);
    return call_.outcome().map([&] { return Bytes{static_cast<double>(free)}; });
  }

  Result<Allocation> allocate(MemoryKind place, std::size_t bytes) override {
    void* pointer = nullptr;
    place == MemoryKind::host ? call_(api_.allocate_host, &pointer, bytes, 0)
                              : call_(api_.allocate, &pointer, bytes);
    return call_.outcome().map(
        [&] { return Allocation{pointer, place == MemoryKind::host ? api_.free_host : api_.free}; });
  }

  Result<Kernel> kernel(const std::string& name) override {
    Kernel found{name};
    call_(api_.function, &found.function, module_, name.c_str());
    return call_.outcome().map([&] { return found; });
  }

  void launch(const Kernel& kernel, Grid grid, std::span<std::uint64_t> parameters) override {
    std::size_t size = parameters.size_bytes();
    std::array<void*, 5> extra{pointer_to(hip::launch_buffer), parameters.data(),
                               pointer_to(hip::launch_buffer_size), &size, pointer_to(hip::launch_end)};
    call_(api_.launch, kernel.function, grid.blocks, 1, 1, grid.threads, 1, 1, 0, stream_, nullptr,
          extra.data());
  }

  void set(Address target, unsigned char byte, std::size_t bytes) override {
    call_(api_.set, pointer_to(target), byte, bytes, stream_);
  }

  void copy(Address target, Address source, std::size_t bytes) override {
    call_(api_.copy, pointer_to(target), pointer_to(source), bytes, hip::any_direction, stream_);
  }

  void mark(std::size_t marker) override { call_(api_.record_event, events_.at(marker), stream_); }

  Result<> wait(std::size_t marker) override {
    call_(api_.wait_for_event, events_.at(marker));
    return call_.outcome();
  }

  Result<Seconds> time_between(std::size_t first, std::size_t second) override {
    float milliseconds = 0;
    call_(api_.elapsed_ms, &milliseconds, events_.at(first), events_.at(second));
    return call_.outcome().map([&] { return Seconds{milliseconds / 1e3}; });
  }

 private:
  static Error explain(const char* call, unsigned code) {
    const auto what = fmt::format("{} failed with error {}", call, code);
    if (std::string_view{call}.starts_with("hiprtc"))
      return {what, "check that this ROCm release supports the GPU"};
    if (code == hip::out_of_memory)
      return {"out of memory: " + what, "see what holds the GPU's memory with gputare who"};
    if (code == hip::no_device)
      return {what + " (no device)",
              "check that this user may open /dev/kfd and /dev/dri/renderD* (the render group)"};
    return {what, "look for GPU errors in dmesg"};
  }

  // Partitions share their GPU's address but for its function, and only the variables say which are ours.
  Result<int> find(const GpuInfo& gpu) {
    const bool partitioned = gpu.units.size() > 1;
    for (const char* const name : {selection::rocr_visible, selection::hip_visible, selection::cuda_visible})
      if (!partitioned) ::unsetenv(name);
    int count = 0;
    call_(api_.init, 0);
    call_(api_.device_count, &count);
    for (int device = 0; device < count && gpu.pci_address; ++device) {
      std::array<char, 32> text{};
      call_(api_.pci_address, text.data(), text.size() - 1, device);
      auto address = parse_pci_address(text.data());
      if (address && partitioned) address->function = gpu.pci_address->function;
      if (address != gpu.pci_address) continue;
      if (partitioned) facts_.part = fmt::format("the partition that is HIP's device {}", device);
      return device;
    }
    if (const auto listed = call_.outcome(); !listed) return fail(listed.error());
    return fail("HIP has no device at this GPU's PCI address",
                "check that ROCm supports the GPU, and that this user may open its /dev/dri/renderD* file");
  }

  void read_facts(int device) {
    call_(api_.attribute, &facts_.sm_count, hip::unit_count, device);
    call_(api_.attribute, &facts_.threads_per_sm, hip::threads_per_unit, device);
    const auto positive = [&](unsigned attribute) {
      int value = 0;
      return api_.attribute(&value, attribute, device) == 0 && value > 0 ? std::optional{value}
                                                                         : std::nullopt;
    };
    if (const auto khz = positive(hip::memory_khz)) facts_.memory_clock = Megahertz{*khz / 1e3};
    facts_.memory_bus_bits = positive(hip::memory_bus_bits);
    timer_khz_ = positive(timer_khz_attribute).value_or(usual_timer_khz);
  }

  // Given no target, hiprtc takes the current device's.
  Result<> compile() {
    constexpr const char* file = "kernels.hip";
    std::array options{"-O3", "-std=c++17"};
    hip::Handle program = nullptr;
    std::size_t size = 0;
    call_(compiler_.create, &program, kernel_source(file), file, 0, nullptr, nullptr);
    call_(compiler_.compile, program, options.size(), options.data());
    call_(compiler_.code_size, program, &size);
    code_.resize(size);
    call_(compiler_.code, program, code_.data());
    auto compiled = call_.outcome();
    if (program == nullptr) return compiled;
    if (!compiled) {
      std::string log(compiler_.log_size(program, &size) == 0 ? size : 0, '\0');
      if (!log.empty()) compiler_.log(program, log.data());
      compiled = fail(compile_error(file, compiled.error(), log));
    }
    compiler_.destroy(&program);
    return compiled;
  }

  hip::Functions api_;
  hip::Compiler compiler_;
  Calls call_{explain};
  LoadOpened facts_;
  int timer_khz_ = 0;
  /// The code object is kept, because HIP reads it again when a kernel is first used.
  std::string code_;
  hip::Handle module_ = nullptr;
  hip::Handle stream_ = nullptr;
  std::array<hip::Handle, markers> events_{};
};

}  // namespace

Result<std::unique_ptr<ComputeDevice>> open_hip(const GpuInfo& gpu) {
  const auto runtime = open_rocm_library("libamdhip64");
  if (!runtime) return fail(runtime.error());
  const auto compiler = open_rocm_library("libhiprtc");
  if (!compiler) return fail(compiler.error());
  auto device = std::make_unique<HipDevice>(*runtime, *compiler);
  if (const auto opened = device->open(gpu); !opened) return fail(opened.error());
  return device;
}

}  // namespace gputare::load
