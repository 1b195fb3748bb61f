#pragma once

#include <array>
#include <cstddef>

#include "node/load/calls.hpp"

// The CUDA driver API. A test holds each line against cuda.h, by the name in its comment or its quotes.

namespace gputare::load::cuda {

using Handle = void*;
using Pointer = unsigned long long;
using Uuid = std::array<unsigned char, 16>;

constexpr unsigned out_of_memory = 2;            // CUDA_ERROR_OUT_OF_MEMORY
constexpr unsigned stub_library = 34;            // CUDA_ERROR_STUB_LIBRARY
constexpr unsigned device_unavailable = 46;      // CUDA_ERROR_DEVICE_UNAVAILABLE
constexpr unsigned no_device = 100;              // CUDA_ERROR_NO_DEVICE
constexpr unsigned invalid_ptx = 218;            // CUDA_ERROR_INVALID_PTX
constexpr unsigned jit_not_found = 221;          // CUDA_ERROR_JIT_COMPILER_NOT_FOUND
constexpr unsigned ptx_too_new = 222;            // CUDA_ERROR_UNSUPPORTED_PTX_VERSION
constexpr unsigned jit_disabled = 223;           // CUDA_ERROR_JIT_COMPILATION_DISABLED
constexpr unsigned system_not_ready = 802;       // CUDA_ERROR_SYSTEM_NOT_READY
constexpr unsigned driver_mismatch = 803;        // CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
constexpr unsigned compatibility_refused = 804;  // CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE

constexpr unsigned sm_count = 16;          // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
constexpr unsigned memory_khz = 36;        // CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE
constexpr unsigned memory_bus_bits = 37;   // CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH
constexpr unsigned threads_per_sm = 39;    // CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
constexpr unsigned capability_major = 75;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
constexpr unsigned capability_minor = 76;  // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
constexpr unsigned peer_access = 2;        // CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED
constexpr unsigned peer_atomics = 3;       // CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED

constexpr unsigned error_log = 5;            // CU_JIT_ERROR_LOG_BUFFER
constexpr unsigned error_log_size = 6;       // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
constexpr unsigned non_blocking_stream = 1;  // CU_STREAM_NON_BLOCKING
constexpr unsigned sleeping_event = 1;       // CU_EVENT_BLOCKING_SYNC
constexpr unsigned launch_end = 0;           // CU_LAUNCH_PARAM_END
constexpr unsigned launch_buffer = 1;        // CU_LAUNCH_PARAM_BUFFER_POINTER
constexpr unsigned launch_buffer_size = 2;   // CU_LAUNCH_PARAM_BUFFER_SIZE

struct Functions {
  void* library;

  Function<unsigned> init{library, {"cuInit"}};
  Function<unsigned, const char**> error_name{library, {"cuGetErrorName"}};
  Function<int*> device_count{library, {"cuDeviceGetCount"}};
  Function<int*, int> device{library, {"cuDeviceGet"}};
  Function<Uuid*, int> uuid{library, {"cuDeviceGetUuid_v2", "cuDeviceGetUuid"}};
  Function<int*, unsigned, int> attribute{library, {"cuDeviceGetAttribute"}};
  Function<int*, unsigned, int, int> peer_attribute{library, {"cuDeviceGetP2PAttribute"}};

  Function<Handle*, int> retain_context{library, {"cuDevicePrimaryCtxRetain"}};
  Function<int> release_context{library, {"cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease"}};
  Function<Handle> set_context{library, {"cuCtxSetCurrent"}};
  Function<Handle, unsigned> enable_peer{library, {"cuCtxEnablePeerAccess"}};
  Function<Handle> disable_peer{library, {"cuCtxDisablePeerAccess"}};

  Function<Handle*, const void*, unsigned, unsigned*, void**> load_module{library, {"cuModuleLoadDataEx"}};
  Function<Handle*, Handle, const char*> function{library, {"cuModuleGetFunction"}};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**,
           void**>
      launch{library, {"cuLaunchKernel"}};

  Function<std::size_t*, std::size_t*> memory_info{library, {"cuMemGetInfo_v2"}};
  Function<Pointer*, std::size_t> allocate{library, {"cuMemAlloc_v2"}};
  Function<Pointer> free{library, {"cuMemFree_v2"}};
  Function<void**, std::size_t> allocate_host{library, {"cuMemAllocHost_v2"}};
  Function<void*> free_host{library, {"cuMemFreeHost"}};
  Function<Pointer, unsigned char, std::size_t, Handle> set{library, {"cuMemsetD8Async"}};
  Function<Pointer, Pointer, std::size_t, Handle> copy{library, {"cuMemcpyAsync"}};

  Function<Handle*, unsigned> create_stream{library, {"cuStreamCreate"}};
  Function<Handle*, unsigned> create_event{library, {"cuEventCreate"}};
  Function<Handle, Handle> record_event{library, {"cuEventRecord"}};
  Function<Handle> wait_for_event{library, {"cuEventSynchronize"}};
  Function<float*, Handle, Handle> elapsed_ms{library, {"cuEventElapsedTime_v2", "cuEventElapsedTime"}};
};

}  // namespace gputare::load::cuda
