#include "node/driver/nvidia/return_code.hpp"

#include <fmt/format.h>

namespace gputare::nvidia {
namespace {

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

}  // namespace gputare::nvidia
