#include "node/driver/nvidia/driver_version.hpp"

#include "base/text.hpp"

namespace gputare::nvidia {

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
