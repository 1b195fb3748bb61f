#pragma once

#include <cstddef>

#include "node/load/calls.hpp"

// HIP and hiprtc. A test holds each line against their headers, by the name in its comment or its quotes.
// hipGetDeviceProperties is left alone, since its structure changes between releases.

namespace gputare::load::hip {

using Handle = void*;

constexpr unsigned out_of_memory = 2;  // hipErrorOutOfMemory
constexpr unsigned no_device = 100;    // hipErrorNoDevice

constexpr unsigned threads_per_unit = 57;  // hipDeviceAttributeMaxThreadsPerMultiProcessor
constexpr unsigned memory_bus_bits = 59;   // hipDeviceAttributeMemoryBusWidth
constexpr unsigned memory_khz = 60;        // hipDeviceAttributeMemoryClockRate
constexpr unsigned unit_count = 63;        // hipDeviceAttributeMultiprocessorCount

constexpr unsigned sleep_in_waits = 4;       // hipDeviceScheduleBlockingSync
constexpr unsigned non_blocking_stream = 1;  // hipStreamNonBlocking
constexpr unsigned sleeping_event = 1;       // hipEventBlockingSync
constexpr unsigned any_direction = 4;        // hipMemcpyDefault
constexpr unsigned launch_buffer = 1;        // HIP_LAUNCH_PARAM_BUFFER_POINTER
constexpr unsigned launch_buffer_size = 2;   // HIP_LAUNCH_PARAM_BUFFER_SIZE
constexpr unsigned launch_end = 3;           // HIP_LAUNCH_PARAM_END

struct Functions {
  void* library;

  Function<unsigned> init{library, {"hipInit"}};
  Function<int*> device_count{library, {"hipGetDeviceCount"}};
  Function<char*, int, int> pci_address{library, {"hipDeviceGetPCIBusId"}};
  Function<int> set_device{library, {"hipSetDevice"}};
  Function<unsigned> set_flags{library, {"hipSetDeviceFlags"}};
  Function<int*, unsigned, int> attribute{library, {"hipDeviceGetAttribute"}};

  Function<Handle*, const void*> load_module{library, {"hipModuleLoadData"}};
  Function<Handle*, Handle, const char*> function{library, {"hipModuleGetFunction"}};
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**,
           void**>
      launch{library, {"hipModuleLaunchKernel"}};

  Function<std::size_t*, std::size_t*> memory_info{library, {"hipMemGetInfo"}};
  Function<void**, std::size_t> allocate{library, {"hipMalloc"}};
  Function<void*> free{library, {"hipFree"}};
  Function<void**, std::size_t, unsigned> allocate_host{library, {"hipHostMalloc"}};
  Function<void*> free_host{library, {"hipHostFree"}};
  Function<void*, int, std::size_t, Handle> set{library, {"hipMemsetAsync"}};
  Function<void*, const void*, std::size_t, unsigned, Handle> copy{library, {"hipMemcpyAsync"}};

  Function<Handle*, unsigned> create_stream{library, {"hipStreamCreateWithFlags"}};
  Function<Handle*, unsigned> create_event{library, {"hipEventCreateWithFlags"}};
  Function<Handle, Handle> record_event{library, {"hipEventRecord"}};
  Function<Handle> wait_for_event{library, {"hipEventSynchronize"}};
  Function<float*, Handle, Handle> elapsed_ms{library, {"hipEventElapsedTime"}};
};

struct Compiler {
  void* library;

  Function<Handle*, const char*, const char*, int, const char**, const char**> create{
      library, {"hiprtcCreateProgram"}};
  Function<Handle, int, const char**> compile{library, {"hiprtcCompileProgram"}};
  Function<Handle, std::size_t*> code_size{library, {"hiprtcGetCodeSize"}};
  Function<Handle, char*> code{library, {"hiprtcGetCode"}};
  Function<Handle, std::size_t*> log_size{library, {"hiprtcGetProgramLogSize"}};
  Function<Handle, char*> log{library, {"hiprtcGetProgramLog"}};
  Function<Handle*> destroy{library, {"hiprtcDestroyProgram"}};
};

}  // namespace gputare::load::hip
