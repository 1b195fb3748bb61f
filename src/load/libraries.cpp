#include "load/libraries.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "driver/nvidia/library.hpp"
#include "os/files.hpp"

namespace gputare::load {

Result<void*> open_cuda_library() {
  const DriverCall call("dlopen of libcuda.so.1");
  return nvidia::open_library("libcuda.so.1").map_error([](const Error& error) {
    return Error{
        "there is no CUDA library: " + error.what,
        "it comes with NVIDIA's driver; a container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility"};
  });
}

Result<void*> open_rocm_library(std::string_view name) {
  const DriverCall call("dlopen of ROCm's libraries");
  std::vector<Path> folders{"", "/opt/rocm/lib"};
  if (const auto root = environment_variable("ROCM_PATH"))
    folders.insert(folders.begin() + 1, Path{*root} / "lib");
  std::string cause = "it is not on the library path, in $ROCM_PATH/lib or in /opt/rocm/lib";
  for (const Path& folder : folders) {
    for (const char* const ending : {".so.7", ".so.6", ".so.5", ".so"}) {
      const Path file = folder / fmt::format("{}{}", name, ending);
      if (void* const library = ::dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
      const std::string_view error = ::dlerror();
      if (!error.starts_with(file.native() + ": cannot open shared object file")) cause = error;
    }
  }
  return fail(fmt::format("there is no HIP library {}.so: {}", name, cause),
              "install ROCm's HIP runtime, or set ROCM_PATH");
}

std::vector<Library> find_libraries(Vendor vendor) {
  constexpr std::string_view for_loads = "load and validate need it";
  if (vendor == Vendor::amd)
    return {{"libamdhip64", for_loads, open_rocm_library("libamdhip64").map(nvidia::library_file)},
            {"libhiprtc", for_loads, open_rocm_library("libhiprtc").map(nvidia::library_file)}};
  auto dcgm = nvidia::open_library("libdcgm.so.4");
  if (const auto older = dcgm ? dcgm : nvidia::open_library("libdcgm.so.3")) dcgm = older;
  return {{"libnvidia-ml", "every command needs it",
           nvidia::open_library("libnvidia-ml.so.1").map(nvidia::library_file)},
          {"libcuda", for_loads, open_cuda_library().map(nvidia::library_file)},
          {"libdcgm", "only the profiling counters of GPUs before Hopper need it",
           dcgm.map(nvidia::library_file), true}};
}

}  // namespace gputare::load
