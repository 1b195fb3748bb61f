#include "node/process/procfs.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

#include "base/os/files.hpp"
#include "base/os/user.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_status = 16384;
constexpr std::size_t longest_command = 256;
constexpr std::size_t longest_arguments = 65536;
constexpr std::size_t longest_variable = 1024;
constexpr std::size_t longest_environment = std::size_t{2} << 20U;
constexpr std::size_t most_ancestors = 64;

Path folder_of(const Path& procfs, int pid) { return procfs / std::to_string(pid); }

// After `unshare --pid` without a new mount, /proc is an outer namespace's and its PIDs are not ours.
bool proc_is_ours() { return read_link("/proc/self") == std::to_string(::getpid()); }

std::optional<std::string> read_run_id(const Path& procfs, int pid) {
  constexpr std::size_t longest_id = 64;
  const auto id = Environment{procfs, pid}.get("GPUTARE_RUN_ID");
  return id ? std::optional{id->substr(0, longest_id)} : std::nullopt;
}

std::string read_status(const Path& procfs, int pid) {
  return read_file(folder_of(procfs, pid) / "status", longest_status).value_or("");
}

template <class Integer>
std::optional<Integer> first_number(std::string_view status, std::string_view key) {
  const auto value = find_value(status, key, ':');
  return value ? parse_integer<Integer>(value->substr(0, value->find_first_of(" \t"))) : std::nullopt;
}

std::vector<Ancestor> read_ancestors(const Path& procfs, int parent) {
  std::vector<Ancestor> ancestors;
  for (const ProcessStat& stat : read_lineage(procfs, parent))
    ancestors.push_back({stat.id, stat.name, read_run_id(procfs, stat.id.pid)});
  return ancestors;
}

/// This is enough for the 65,530 mappings that a process may have by default.
constexpr std::size_t longest_maps = std::size_t{8} << 20U;

}  // namespace

std::optional<ProcessStat> parse_stat(std::string_view text) {
  // The name may hold blanks and brackets, so the fields are counted from the last bracket.
  const auto open = text.find('(');
  const auto close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) return std::nullopt;
  const auto fields = split(trim(text.substr(close + 1)), ' ');
  constexpr std::size_t state = 0, parent = 1, threads = 17, start_time = 19;
  if (fields.size() <= start_time) return std::nullopt;
  const auto pid = parse_integer<int>(trim(text.substr(0, open)));
  const auto parent_pid = parse_integer<int>(fields[parent]);
  const auto start_ticks = parse_integer<std::uint64_t>(fields[start_time]);
  if (!pid || !parent_pid || !start_ticks) return std::nullopt;
  constexpr std::size_t first_cpu_time = 11, cpu_times = 4;
  double ticks = 0;
  for (const auto field : std::span{fields}.subspan(first_cpu_time, cpu_times))
    ticks += static_cast<double>(parse_integer<std::int64_t>(field).value_or(0));
  return ProcessStat{.id = {*start_ticks, *pid},
                     .name = std::string{text.substr(open + 1, close - open - 1)},
                     .parent = *parent_pid,
                     .dead = fields[state] == "X" || (fields[state] == "Z" && fields[threads] == "1"),
                     .stopped = fields[state] == "T",
                     .cpu_time = Seconds{ticks / static_cast<double>(::sysconf(_SC_CLK_TCK))}};
}

std::optional<ProcessStat> read_stat(const Path& procfs, int pid) {
  const auto text = read_attribute(folder_of(procfs, pid) / "stat");
  return text ? parse_stat(*text) : std::nullopt;
}

std::vector<ProcessStat> read_lineage(const Path& procfs, int pid) {
  std::vector<ProcessStat> lineage;
  while (pid > 0 && lineage.size() < most_ancestors) {
    auto stat = read_stat(procfs, pid);
    if (!stat) break;
    pid = lineage.emplace_back(std::move(*stat)).parent;
  }
  return lineage;
}

std::vector<ProcessStat> read_all_stats(const Path& procfs) {
  std::vector<ProcessStat> stats;
  for (const auto& name : list_folder(procfs).value_or(std::vector<std::string>{})) {
    const auto pid = parse_integer<int>(name);
    if (auto stat = pid ? read_stat(procfs, *pid) : std::nullopt; stat && !stat->dead)
      stats.push_back(std::move(*stat));
  }
  return stats;
}

std::optional<unsigned> read_uid(const Path& procfs, int pid) {
  return first_number<unsigned>(read_status(procfs, pid), "Uid");
}

std::string read_command(const Path& procfs, int pid) {
  auto command = read_file(folder_of(procfs, pid) / "cmdline", longest_command).value_or("");
  std::ranges::replace(command, '\0', ' ');
  return std::string{trim(command)};
}

std::vector<std::string> read_arguments(const Path& procfs, int pid) {
  const auto text = read_file(folder_of(procfs, pid) / "cmdline", longest_arguments).value_or("");
  auto words = split(text, '\0');
  if (!words.empty() && words.back().empty()) words.pop_back();
  return {words.begin(), words.end()};
}

Environment::Environment(const Path& procfs, int pid)
    : text_('\0' + read_file(folder_of(procfs, pid) / "environ", longest_environment).value_or("")) {}

std::optional<std::string> Environment::get(std::string_view name) const {
  const std::string key = '\0' + std::string{name} + '=';
  const auto found = text_.find(key);
  if (found == std::string::npos) return std::nullopt;
  const auto rest = std::string_view{text_}.substr(found + key.size(), longest_variable);
  const auto value = rest.substr(0, rest.find('\0'));
  return value.empty() ? std::nullopt : std::optional<std::string>{value};
}

std::optional<ProcessFacts> read_facts(const Path& procfs, int id) {
  const auto status = read_status(procfs, id);
  const int pid = first_number<int>(status, "Tgid").value_or(id);
  const Path folder = folder_of(procfs, pid);

  ProcessFacts facts{.id = {.pid = pid}};
  if (const auto stat = read_stat(procfs, pid)) {
    facts.id = stat->id;
    facts.name = stat->name;
    facts.ancestors = read_ancestors(procfs, stat->parent);
  } else if (const auto name = read_attribute(folder / "comm")) {  // A copy of /proc may hold little else.
    facts.name = trim(*name);
  } else {
    return std::nullopt;
  }
  facts.run_id = read_run_id(procfs, pid);
  facts.command = trim(join(masked(read_arguments(procfs, pid)), " ").substr(0, longest_command));
  facts.uid = first_number<unsigned>(status, "Uid");
  if (facts.uid) facts.user = user_name(*facts.uid);
  return facts;
}

ProcessId identify(int pid) {
  const auto stat = proc_is_ours() ? read_stat("/proc", pid) : std::nullopt;
  return stat ? stat->id : ProcessId{.pid = pid};
}

std::vector<ProcessId> own_lineage() {
  std::vector<ProcessId> lineage{identify(::getpid())};
  if (!proc_is_ours()) return lineage;
  for (const ProcessStat& stat : read_lineage("/proc", ::getppid())) lineage.push_back(stat.id);
  return lineage;
}

std::vector<ProcessId> descendants(int pid, const std::function<bool(const ProcessId&)>& wanted) {
  if (!proc_is_ours()) return {};
  std::multimap<int, ProcessId> children;
  for (const ProcessStat& stat : read_all_stats("/proc"))
    if (wanted(stat.id)) children.emplace(stat.parent, stat.id);
  std::vector<ProcessId> found;
  const auto adopt = [&](int parent) {
    while (auto child = children.extract(parent)) found.push_back(child.mapped());
  };
  adopt(pid);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows meanwhile
  for (std::size_t next = 0; next < found.size(); ++next) adopt(found[next].pid);
  return found;
}

std::optional<int> latest_pid(const Path& procfs) {
  const auto load = read_attribute(procfs / "loadavg");
  return load ? parse_integer<int>(split(trim(*load), ' ').back()) : std::nullopt;
}

bool in_host_pid_namespace() {
  // The kernel gives the first namespace a fixed number, PROC_PID_INIT_INO.
  return read_link("/proc/self/ns/pid") == std::string{"pid:[4026531836]"};
}

bool is_stopped(int pid) {
  const auto stat = read_stat("/proc", pid);
  return stat && stat->stopped;
}

Bytes mapped_managed_memory(const Path& procfs, int pid) {
  Bytes total{0};
  const auto maps = read_file(procfs / std::to_string(pid) / "maps", longest_maps);
  if (!maps) return total;
  for (const std::string_view line : split(*maps, '\n')) {
    if (!line.ends_with("/dev/nvidia-uvm")) continue;
    const auto range = split(line.substr(0, line.find(' ')), '-');
    const auto first = parse_integer<std::uint64_t>(range.front(), 16);
    const auto end = parse_integer<std::uint64_t>(range.back(), 16);
    if (first && end && *first < *end) total += Bytes{static_cast<double>(*end - *first)};
  }
  return total;
}

}  // namespace gputare
