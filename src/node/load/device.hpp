#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "record/model/load.hpp"

namespace gputare::load {

/// An address in the GPU's memory, a peer's memory or pinned host memory. All three share one address space.
using Address = std::uint64_t;

enum class MemoryKind { gpu, host, peer };

/// Memory that is freed with its last owner. It must not outlive its device.
using Allocation = std::shared_ptr<void>;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline void* pointer_to(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): only the runtime follows it
}

struct Kernel {
  std::string name;
  void* function = nullptr;
};

struct Grid {
  unsigned blocks = 0;
  unsigned threads = 0;
};

/// One GPU through CUDA or HIP, with one stream. Calls that return nothing only queue their work, and their
/// failures come out of the next `wait`. Only the thread that opened it may use it.
class ComputeDevice {
 public:
  /// The number of markers, which are places in the stream, numbered from 0.
  static constexpr std::size_t markers = 8;

  virtual ~ComputeDevice() = default;

  [[nodiscard]] virtual const LoadOpened& facts() const = 0;
  /// The rate of the timer that kernels read.
  [[nodiscard]] virtual double ticks_per_second() const = 0;

  virtual Result<Bytes> free_memory() = 0;
  virtual Result<Allocation> allocate(MemoryKind place, std::size_t bytes) = 0;
  /// Finds a kernel, and compiles it on first use.
  virtual Result<Kernel> kernel(const std::string& name) = 0;

  /// Each of a kernel's parameters has 64 bits.
  virtual void launch(const Kernel& kernel, Grid grid, std::span<std::uint64_t> parameters) = 0;
  virtual void set(Address target, unsigned char byte, std::size_t bytes) = 0;
  virtual void copy(Address target, Address source, std::size_t bytes) = 0;
  virtual void mark(std::size_t marker) = 0;

  /// Sleeps until the stream has passed the marker.
  virtual Result<> wait(std::size_t marker) = 0;
  virtual Result<Seconds> time_between(std::size_t first, std::size_t second) = 0;

  /// Waits for all that is queued.
  Result<> finish() {
    mark(0);
    return wait(0);
  }
};

/// Both functions set the runtime's visibility variables, so a process can open one device, and only once.
Result<std::unique_ptr<ComputeDevice>> open_cuda(const GpuInfo& gpu, std::span<const GpuInfo> peers);
Result<std::unique_ptr<ComputeDevice>> open_hip(const GpuInfo& gpu);

}  // namespace gputare::load
