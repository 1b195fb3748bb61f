#include "node/load/libraries.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "base/os/files.hpp"
#include "node/driver/nvidia/library.hpp"

namespace gputare::load {
namespace {

Result<std::string> find_dcgm() {
  for (const char* const name : {"libdcgm.so.4", "libdcgm.so.3"})
    if (const auto library = nvidia::open_library(name); library && ::dlsym(*library, "dcgmInit") != nullptr)
      return nvidia::library_file(*library);
  return fail("neither libdcgm.so.4 nor libdcgm.so.3 was found");
}

}  // namespace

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
  return {{"libnvidia-ml", "every command needs it", nvidia::load_library().map([](const auto& functions) {
             return nvidia::library_file(functions->library);
           })},
          {"libcuda", for_loads, open_cuda_library().map(nvidia::library_file)},
          {"libdcgm", "only the profiling counters of GPUs before Hopper need it", find_dcgm(), true}};
}

}  // namespace gputare::load
