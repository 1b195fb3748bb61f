#include <fmt/format.h>

#include <cstdlib>
#include <map>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "node/load/cuda_api.hpp"
#include "node/load/device.hpp"
#include "node/load/kernel_sources.hpp"
#include "node/load/libraries.hpp"
#include "node/selection/runtime_devices.hpp"

namespace gputare::load {
namespace {

const char* cuda_advice(unsigned code) {
  switch (code) {
    case cuda::out_of_memory: return "see what holds the GPU's memory with gputare who";
    case cuda::stub_library:
      return "this is the CUDA toolkit's stub: take its stubs folder off LD_LIBRARY_PATH";
    case cuda::device_unavailable: return "the GPU's compute mode admits no further process: see gputare who";
    case cuda::no_device: return "check that this user or container may open the GPU's /dev/nvidia* files";
    case cuda::invalid_ptx: return "please report this, with the GPU's name and the driver's version";
    case cuda::jit_not_found: return "install the driver's libnvidia-ptxjitcompiler.so.1";
    case cuda::ptx_too_new: return "install a newer driver";
    case cuda::jit_disabled: return "unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT";
    case cuda::system_not_ready: return "start nvidia-fabricmanager, or wait until it has set up NVLink";
    case cuda::driver_mismatch:
    case cuda::compatibility_refused:
      return "libcuda.so.1 does not match the kernel module: reboot, or take a cuda-compat folder off the "
             "library path";
    default: return "look for GPU errors in dmesg";
  }
}

std::string hex_digits(std::string_view uuid) {
  std::string digits = lower_case(uuid.substr(uuid.find('-') + 1));
  std::erase(digits, '-');
  return digits;
}

/// A process can use one MIG instance: the first of this GPU's that it was shown, or else the GPU's first.
const ComputeUnit* mig_instance_of(const GpuInfo& gpu) {
  if (gpu.units.empty()) return nullptr;
  const std::string shown = environment_variable(selection::cuda_visible).value_or("");
  for (const auto item : split(shown, ','))
    for (const auto& device : selection::filter_as_cuda({{.gpu = &gpu}}, item).devices)
      if (device.unit != nullptr) return device.unit;
  return &gpu.units.front();
}

class CudaDevice final : public ComputeDevice {
 public:
  explicit CudaDevice(void* library) : api_{library} {}

  Result<> open(const GpuInfo& gpu, std::span<const GpuInfo> peers) {
    std::vector<std::string> shown{prefixed_uuid(gpu.uuid)};
    if (const auto* const instance = mig_instance_of(gpu)) {
      facts_.part = shown.front() = instance->uuid;
      peers = {};
    }
    for (const GpuInfo& peer : peers)
      if (peer.vendor == Vendor::nvidia && peer.units.empty() && !peer.forbidden)
        shown.push_back(prefixed_uuid(peer.uuid));
    ::setenv(selection::cuda_visible, join(shown, ",").c_str(), 1);

    if (auto listed = list_devices(); !listed) return listed;
    // An old driver calls a MIG instance by its GPU's UUID.
    const auto device = find(shown.front()) ? find(shown.front()) : find(prefixed_uuid(gpu.uuid));
    if (!device) return fail("CUDA has no device " + shown.front(), cuda_advice(cuda::no_device));
    read_facts(*device);
    find_peer(*device, std::span{shown}.subspan(1));
    call_(api_.retain_context, &context_, *device);
    call_(api_.set_context, context_);
    call_(api_.create_stream, &stream_, cuda::non_blocking_stream);
    for (auto& event : events_) call_(api_.create_event, &event, cuda::sleeping_event);
    return call_.outcome();
  }

  [[nodiscard]] const LoadOpened& facts() const override { return facts_; }
  [[nodiscard]] double ticks_per_second() const override { return 1e9; }

  Result<Bytes> free_memory() override {
    std::size_t free = 0;
    std::size_t total = 0;
    call_(api_.memory_info, &free, &total);
    return call_.outcome().map([&] { return Bytes{static_cast<double>(free)}; });
  }

  Result<Allocation> allocate(MemoryKind place, std::size_t bytes) override {
    if (place == MemoryKind::peer) return allocate_on_peer(bytes);
    if (place == MemoryKind::host) {
      void* pinned = nullptr;
      call_(api_.allocate_host, &pinned, bytes);
      return call_.outcome().map(
          [&] { return Allocation{pinned, [this](void* old) { api_.free_host(old); }}; });
    }
    cuda::Pointer address = 0;
    call_(api_.allocate, &address, bytes);
    return call_.outcome().map(
        [&] { return Allocation{pointer_to(address), [this](void* old) { api_.free(address_of(old)); }}; });
  }

  Result<Kernel> kernel(const std::string& name) override {
    return module(name.starts_with("dram_") ? "dram.ptx" : name + ".ptx").and_then([&](cuda::Handle loaded) {
      Kernel found{name};
      call_(api_.function, &found.function, loaded, name.c_str());
      return call_.outcome().map([&] { return found; });
    });
  }

  void launch(const Kernel& kernel, Grid grid, std::span<std::uint64_t> parameters) override {
    std::size_t size = parameters.size_bytes();
    std::array<void*, 5> extra{pointer_to(cuda::launch_buffer), parameters.data(),
                               pointer_to(cuda::launch_buffer_size), &size, pointer_to(cuda::launch_end)};
    call_(api_.launch, kernel.function, grid.blocks, 1, 1, grid.threads, 1, 1, 0, stream_, nullptr,
          extra.data());
  }

  void set(Address target, unsigned char byte, std::size_t bytes) override {
    call_(api_.set, target, byte, bytes, stream_);
  }

  void copy(Address target, Address source, std::size_t bytes) override {
    call_(api_.copy, target, source, bytes, stream_);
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
  [[nodiscard]] Error explain(const char* call, unsigned code) const {
    const char* name = nullptr;
    api_.error_name(code, &name);
    return {fmt::format("{}{} failed with {} ({})", code == cuda::out_of_memory ? "out of memory: " : "",
                        call, name == nullptr ? "an unknown error" : name, code),
            cuda_advice(code)};
  }

  Result<> list_devices() {
    int count = 0;
    call_(api_.init, 0);
    call_(api_.device_count, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      int device = 0;
      cuda::Uuid uuid{};
      call_(api_.device, &device, ordinal);
      call_(api_.uuid, &uuid, device);
      std::string digits;
      for (const unsigned byte : uuid) digits += fmt::format("{:02x}", byte);
      devices_[digits] = device;
    }
    return call_.outcome();
  }

  [[nodiscard]] std::optional<int> find(std::string_view uuid) const {
    const auto found = devices_.find(hex_digits(uuid));
    return found == devices_.end() ? std::nullopt : std::optional{found->second};
  }

  void read_facts(int device) {
    int major = 0;
    int minor = 0;
    call_(api_.attribute, &facts_.sm_count, cuda::sm_count, device);
    call_(api_.attribute, &facts_.threads_per_sm, cuda::threads_per_sm, device);
    call_(api_.attribute, &major, cuda::capability_major, device);
    call_(api_.attribute, &minor, cuda::capability_minor, device);
    facts_.compute_capability = 10 * major + minor;
    if (int khz = 0; api_.attribute(&khz, cuda::memory_khz, device) == 0 && khz > 0)
      facts_.memory_clock = Megahertz{khz / 1e3};
    if (int bits = 0; api_.attribute(&bits, cuda::memory_bus_bits, device) == 0 && bits > 0)
      facts_.memory_bus_bits = bits;
  }

  // CUDA does not say what links two GPUs, but only NVLink carries their atomics.
  void find_peer(int device, std::span<const std::string> candidates) {
    for (const std::string& uuid : candidates) {
      const auto other = find(uuid);
      const auto has = [&](unsigned attribute) {
        int value = 0;
        return api_.peer_attribute(&value, attribute, device, *other) == 0 && value != 0;
      };
      if (!other || !has(cuda::peer_access) || !has(cuda::peer_atomics)) continue;
      facts_.nvlink_peer = uuid;
      peer_ = *other;
      return;
    }
  }

  /// The context on the peer lasts as long as the memory, so that the peer is empty in other steps.
  Result<Allocation> allocate_on_peer(std::size_t bytes) {
    cuda::Handle theirs = nullptr;
    call_(api_.retain_context, &theirs, peer_);
    if (const auto retained = call_.outcome(); !retained) return fail(retained.error());
    cuda::Pointer address = 0;
    call_(api_.enable_peer, theirs, 0);
    call_(api_.set_context, theirs);
    call_(api_.allocate, &address, bytes);
    api_.set_context(context_);
    Allocation memory{pointer_to(address), [this, theirs](void* old) {
                        if (old != nullptr) api_.free(address_of(old));
                        api_.disable_peer(theirs);
                        api_.release_context(peer_);
                      }};
    return call_.outcome().map([&] { return memory; });
  }

  Result<cuda::Handle> module(const std::string& file) {
    if (const auto known = modules_.find(file); known != modules_.end()) return known->second;
    std::string log(4096, '\0');
    std::array options{cuda::error_log, cuda::error_log_size};
    std::array<void*, 2> values{log.data(), pointer_to(log.size())};
    cuda::Handle loaded = nullptr;
    call_(api_.load_module, &loaded, kernel_source(file), options.size(), options.data(), values.data());
    if (const auto done = call_.outcome(); !done) return fail(compile_error(file, done.error(), log));
    return modules_[file] = loaded;
  }

  cuda::Functions api_;
  Calls call_{[this](const char* call, unsigned code) { return explain(call, code); }};
  LoadOpened facts_;
  /// CUDA's devices, by the digits of their UUIDs.
  std::map<std::string, int> devices_;
  int peer_ = -1;
  cuda::Handle context_ = nullptr;
  cuda::Handle stream_ = nullptr;
  std::array<cuda::Handle, markers> events_{};
  std::map<std::string, cuda::Handle> modules_;
};

}  // namespace

Result<std::unique_ptr<ComputeDevice>> open_cuda(const GpuInfo& gpu, std::span<const GpuInfo> peers) {
  const auto library = open_cuda_library();
  if (!library) return fail(library.error());
  auto device = std::make_unique<CudaDevice>(*library);
  if (const auto opened = device->open(gpu, peers); !opened) return fail(opened.error());
  return device;
}

}  // namespace gputare::load
