#include "node/process/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace gputare {
namespace {

// The CPU lines come first, and this holds those of 2,000 CPUs.
constexpr std::size_t longest_stat = std::size_t{256} << 10U;

// The columns are user, nice, system, idle, iowait, irq, softirq and steal. Guests are counted in user.
std::optional<CpuTicks> parse_ticks(std::string_view line) {
  const auto columns = split(line, ' ');
  std::array<double, 8> ticks{};
  for (std::size_t column = 0; column < ticks.size(); ++column) {
    const auto count = column < columns.size() ? parse_integer<std::uint64_t>(columns[column]) : std::nullopt;
    if (!count) return std::nullopt;
    ticks.at(column) = static_cast<double>(*count);
  }
  const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
  return CpuTicks{.busy = user + nice + system + irq + softirq, .idle = idle + iowait, .stolen = steal};
}

Reading<Seconds> busy_time(std::string_view stat) {
  const auto ticks = parse_ticks(find_value(stat, "cpu", ' ').value_or(""));
  if (!ticks) return Missing::garbled;
  if (ticks->busy == 0) return Missing::not_supported;  // gVisor's counters all stay at 0.
  return Seconds{(ticks->busy + ticks->stolen) / static_cast<double>(::sysconf(_SC_CLK_TCK))};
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

Reading<Seconds> throttled_time(const Path& procfs, const Path& sysfs) {
  const ThrottledTimes times = throttled_times(procfs / "self", sysfs);
  if (times.empty()) return Missing::not_supported;
  Seconds total{0};
  for (const auto& [cgroup, time] : times) total += time;
  return total;
}

}  // namespace

CpuTicksByCpu read_cpu_ticks(const Path& procfs) {
  constexpr std::string_view prefix = "cpu";
  CpuTicksByCpu all;
  const std::string stat = read_file(procfs / "stat", longest_stat).value_or("");
  for (const auto line : split(stat, '\n')) {
    const auto blank = line.find(' ');
    if (!line.starts_with(prefix) || blank == std::string_view::npos) break;
    const auto cpu = parse_integer<std::size_t>(line.substr(prefix.size(), blank - prefix.size()));
    if (const auto ticks = cpu ? parse_ticks(line.substr(blank + 1)) : std::nullopt) all[*cpu] = *ticks;
  }
  return all;
}

std::map<std::size_t, CpuLoad> loads_between(const CpuTicksByCpu& earlier, const CpuTicksByCpu& later) {
  std::map<std::size_t, CpuLoad> loads;
  for (const auto& [cpu, now] : later) {
    const auto before = earlier.find(cpu);
    if (before == earlier.end()) continue;
    const double busy = std::max(0.0, now.busy - before->second.busy);
    const double stolen = std::max(0.0, now.stolen - before->second.stolen);
    const double all = busy + stolen + std::max(0.0, now.idle - before->second.idle);
    if (all > 0) loads[cpu] = {busy / all, stolen / all};
  }
  return loads;
}

ThrottledTimes throttled_times(const Path& process, const Path& sysfs) {
  ThrottledTimes found;
  const std::string membership = read_attribute(process / "cgroup").value_or("");
  for (const auto line : split(membership, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const auto controllers = split(parts[1], ',');
    if (!parts[1].empty() && std::ranges::find(controllers, "cpu") == controllers.end()) continue;
    const Path group = Path{line.substr(parts[0].size() + parts[1].size() + 2)}.relative_path();
    for (Path level = group;; level = level.parent_path()) {
      const Path cgroup = sysfs / "fs/cgroup" / parts[1] / level;
      if (const auto time = read_throttled(cgroup)) found[cgroup] = *time;
      if (level.empty()) break;
    }
  }
  return found;
}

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
