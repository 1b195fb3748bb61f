#pragma once

#include <compare>
#include <optional>
#include <string_view>

namespace gputare::nvidia {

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
