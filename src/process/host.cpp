#include "process/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "base/text.hpp"

namespace gputare {
namespace {

// The CPU lines come first, and this holds those of 2,000 CPUs.
constexpr std::size_t longest_stat = std::size_t{256} << 10U;

Reading<Seconds> busy_time(std::string_view stat) {
  const auto line = find_value(stat, "cpu", ' ');
  if (!line) return Missing::garbled;
  const auto columns = split(*line, ' ');
  double ticks = 0;
  // user, nice, system, irq, softirq and steal: all but idle and iowait. Guests are counted in user.
  for (const std::size_t column : {0U, 1U, 2U, 5U, 6U, 7U}) {
    const auto count = column < columns.size() ? parse_integer<std::uint64_t>(columns[column]) : std::nullopt;
    if (!count) return Missing::garbled;
    ticks += static_cast<double>(*count);
  }
  if (ticks == 0) return Missing::not_supported;  // gVisor's counters all stay at 0.
  return Seconds{ticks / static_cast<double>(::sysconf(_SC_CLK_TCK))};
}

Reading<Count> cpu_count(std::string_view stat) {
  const auto count = std::ranges::count_if(split(stat, '\n'), [](std::string_view line) {
    return line.starts_with("cpu") && !line.starts_with("cpu ");
  });
  if (count == 0) return Missing::garbled;
  return Count{static_cast<double>(count)};
}

std::optional<Seconds> read_throttled(const Path& cgroup) {
  const auto stat = read_attribute(cgroup / "cpu.stat");
  if (!stat) return std::nullopt;
  for (const auto& [key, unit] : {std::pair{"throttled_usec", 1e-6}, std::pair{"throttled_time", 1e-9}}) {
    const auto value = find_value(*stat, key, ' ');
    if (const auto count = value ? parse_integer<std::uint64_t>(*value) : std::nullopt)
      return Seconds{static_cast<double>(*count) * unit};
  }
  return std::nullopt;
}

// A quota may be set on any cgroup above ours, and each counts only what its own quota held back.
Reading<Seconds> throttled_time(const Path& procfs, const Path& sysfs) {
  const auto membership = read_attribute(procfs / "self/cgroup");
  if (!membership) return Missing::not_supported;
  std::vector<Seconds> found;
  for (const auto line : split(*membership, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const auto controllers = split(parts[1], ',');
    if (!parts[1].empty() && std::ranges::find(controllers, "cpu") == controllers.end()) continue;
    const Path group = Path{line.substr(parts[0].size() + parts[1].size() + 2)}.relative_path();
    for (Path level = group;; level = level.parent_path()) {
      if (const auto time = read_throttled(sysfs / "fs/cgroup" / parts[1] / level)) found.push_back(*time);
      if (level.empty()) break;
    }
  }
  if (found.empty()) return Missing::not_supported;
  return std::accumulate(found.begin(), found.end(), Seconds{0});
}

}  // namespace

HostSampled sample_host(const Path& procfs, const Path& sysfs) {
  const auto stat = read_file(procfs / "stat", longest_stat);
  return {.cpus = stat ? cpu_count(*stat) : Missing::not_supported,
          .cpu_busy_time = stat ? busy_time(*stat) : Missing::not_supported,
          .cpu_throttled_time = throttled_time(procfs, sysfs),
          .suspended_time = suspended_since_boot()};
}

std::string host_name() {
  utsname system{};
  ::uname(&system);
  return system.nodename;
}

std::string node_name() {
  const auto name = environment_variable("SLURMD_NODENAME").value_or("");
  return name.empty() ? host_name() : name;
}

}  // namespace gputare
