#include "node/driver/nvidia/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <vector>

#include "base/os/files.hpp"
#include "base/text.hpp"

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

struct Meaning {
  nvml::Return code;
  Missing missing;
  std::string_view text;
};

constexpr auto meanings = std::to_array<Meaning>({
    {nvml::uninitialized, Missing::failed, "not initialized"},
    {nvml::invalid_argument, Missing::failed, "invalid argument"},
    {nvml::not_supported, Missing::not_supported, "not supported"},
    {nvml::no_permission, Missing::no_permission, "no permission"},
    {nvml::not_found, Missing::failed, "not found"},
    {nvml::insufficient_power, Missing::device_lost, "a power cable is not attached"},
    {nvml::driver_not_loaded, Missing::failed, "driver not loaded"},
    {nvml::timeout, Missing::failed, "timeout"},
    {nvml::irq_issue, Missing::device_lost, "interrupt fault"},
    {nvml::function_not_found, Missing::not_supported, "this driver lacks the function"},
    {nvml::gpu_is_lost, Missing::device_lost, "GPU is lost"},
    {nvml::reset_required, Missing::device_lost, "GPU needs a reset"},
    {nvml::blocked_by_system, Missing::no_permission, "blocked by the operating system"},
    {nvml::library_mismatch, Missing::failed, "version mismatch"},
    {nvml::in_use, Missing::in_use, "in use"},
    {nvml::argument_version_mismatch, Missing::not_supported, "unknown structure version"},
    {nvml::deprecated, Missing::not_supported, "deprecated"},
    {nvml::gpu_not_found, Missing::device_lost, "GPU not found"},
    {nvml::unknown_error, Missing::failed, "unknown error"},
});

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

Missing why_missing(nvml::Return code) {
  for (const auto& meaning : meanings)
    if (meaning.code == code) return meaning.missing;
  return Missing::failed;
}

std::string describe_failure(std::string_view call, nvml::Return code) {
  for (const auto& meaning : meanings)
    if (meaning.code == code) return fmt::format("{} returned {} ({})", call, code, meaning.text);
  return fmt::format("{} returned {}", call, code);
}

std::optional<DriverVersion> parse_driver_version(std::string_view text) {
  const auto parts = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (parts.size() < 2) return std::nullopt;
  const auto branch = parse_integer<int>(parts[0]);
  const auto release = parse_integer<int>(parts[1]);
  if (!branch || !release) return std::nullopt;
  return DriverVersion{*branch, *release};
}

Quirks quirks_of(DriverVersion version) {
  // These are the versions at which os_get_pid_info and its callers change in NVIDIA's open kernel modules.
  constexpr DriverVersion first_with_local_pids{535, 113};
  constexpr DriverVersion first_with_sizes_in_containers{565, 57};
  return {
      .lists_host_pids = version < first_with_local_pids,
      .zero_size_is_unknown = version >= first_with_local_pids && version < first_with_sizes_in_containers,
      // The counters came with branch 575, and were renumbered somewhere inside branch 580.
      .may_have_old_slowdown_fields = version.branch >= 575 && version.branch < 590,
      .may_have_new_slowdown_fields = version.branch >= 580,
  };
}

}  // namespace gputare::nvidia
