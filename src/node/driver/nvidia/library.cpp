#include "node/driver/nvidia/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <vector>

#include "base/os/files.hpp"

namespace gputare::nvidia {
namespace {

// Never load the bare libnvidia-ml.so: that is the name of the CUDA toolkit's stub.
constexpr const char* library_name = "libnvidia-ml.so.1";

/// Where drivers put the library without telling the loader.
std::vector<Path> unlisted_places() {
  std::vector<Path> places;
  // The second root holds a driver that itself runs in a container.
  for (const char* const root : {"/", "/run/nvidia/driver"})
    for (const char* const folder : {"usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu",
                                     "lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu"})
      places.push_back(Path(root) / folder);
  places.emplace_back("/usr/lib/wsl/lib");         // WSL2
  places.emplace_back("/usr/local/nvidia/lib64");  // GKE
  places.emplace_back("/run/opengl-driver/lib");   // NixOS
  return places;
}

}  // namespace

Result<void*> open_library(const char* name) {
  constexpr int flags = RTLD_LAZY | RTLD_LOCAL;
  void* library = ::dlopen(name, flags);
  std::string cause = library == nullptr ? ::dlerror() : "";
  for (const Path& place : unlisted_places()) {
    if (library != nullptr) break;
    if (!file_exists(place / name)) continue;
    library = ::dlopen((place / name).c_str(), flags);
    if (library == nullptr) cause = ::dlerror();
  }
  if (library != nullptr) return library;

  if (cause.starts_with(fmt::format("{}: cannot open shared object file", name)))
    return fail(fmt::format("{} is not on the library path or in the driver's usual folders", name));
  return fail(fmt::format("{} cannot be loaded: {}", name, cause));
}

Result<std::shared_ptr<const nvml::Functions>> load_library() {
  const DriverCall call("dlopen of libnvidia-ml.so.1");
  return open_library(library_name).map([](void* library) {
    return std::make_shared<const nvml::Functions>(nvml::Functions{library});
  });
}

std::string library_file(void* library) {
  const link_map* map = nullptr;
  if (::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return "the library";
  return map->l_name;
}

}  // namespace gputare::nvidia
