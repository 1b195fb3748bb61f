#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/reading.hpp"
#include "base/result.hpp"
#include "node/driver/nvidia/nvml_functions.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

/// Loads one of the driver's libraries, wherever the driver has put it.
Result<void*> open_library(const char* name);

/// Loads NVML for the rest of the process's life. It is never shut down or unloaded: a thread may be
/// stuck inside it, and the kernel releases everything at exit. The error says where we looked.
Result<std::shared_ptr<const nvml::Functions>> load_library();

/// The file that was loaded.
std::string library_file(void* library);

/// The text in a buffer that NVML filled, whether or not it wrote the terminator.
template <std::size_t Size>
std::string text_in(const std::array<char, Size>& buffer) {
  const std::string_view all(buffer.data(), Size);
  return std::string(all.substr(0, all.find('\0')));
}

/// What a code other than success means for a reading.
Missing why_missing(nvml::Return code);

/// "nvmlInit_v2 returned 18 (version mismatch)".
std::string describe_failure(std::string_view call, nvml::Return code);

/// The first two numbers of a version such as 580.105.08. No quirk needs the third.
struct DriverVersion {
  int branch = 0;
  int release = 0;

  auto operator<=>(const DriverVersion&) const = default;
};

std::optional<DriverVersion> parse_driver_version(std::string_view text);

/// Driver behaviour that no call reveals, and only the version tells. The defaults suit a version that is not
/// known.
struct Quirks {
  /// Process lists hold the host's PIDs, even in a container.
  bool lists_host_pids = false;
  /// In a container, the size of every process reads 0.
  bool zero_size_is_unknown = false;
  /// The slowdown counters may be fields 251 to 253, or 269 to 271.
  bool may_have_old_slowdown_fields = true;
  bool may_have_new_slowdown_fields = true;
};

Quirks quirks_of(DriverVersion version);

}  // namespace gputare::nvidia
