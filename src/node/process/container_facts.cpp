#include "node/process/container_facts.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_limits.hpp"
#include "base/os/program.hpp"
#include "base/text.hpp"
#include "node/process/cgroup.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_docker_config = std::size_t{1} << 20U;
constexpr std::size_t longest_container_name = 256;

/// Where the host's files may be: beside its /proc (as in /host/proc), behind its init, or just here.
std::vector<Path> host_roots(const Path& procfs) {
  std::vector<Path> roots{procfs / "..", procfs / "1/root"};
  if (procfs != "/proc") roots.emplace_back("/");
  return roots;
}

/// The kubelet joins names with "_", which none of them may hold. This returns the names that come before
/// `ending`.
std::vector<std::string> kubelet_entry(const Path& procfs, const char* folder, const std::string& ending) {
  for (const Path& root : host_roots(procfs)) {
    for (const auto& entry : list_folder(root / folder).value_or(std::vector<std::string>{})) {
      if (!entry.ends_with(ending)) continue;
      const auto names = split(std::string_view{entry}.substr(0, entry.size() - ending.size()), '_');
      return {names.begin(), names.end()};
    }
  }
  return {};
}

void name_pod(const Path& procfs, Container& container) {
  if (const auto names = kubelet_entry(procfs, "var/log/pods", "_" + *container.pod_uid); names.size() == 2) {
    container.pod_namespace = names[0];
    container.pod = names[1];
  }
  if (const auto names = kubelet_entry(procfs, "var/log/containers", "-" + container.id + ".log");
      names.size() == 3)
    container.name = names[2];
}

std::optional<std::string> as_container_name(std::string_view text) {
  if (text.starts_with('/')) text.remove_prefix(1);  // Docker's own spelling
  return text.empty() ? std::nullopt : std::optional<std::string>{text.substr(0, longest_container_name)};
}

// podman's monitor has the name among its arguments, which anybody may read.
std::optional<std::string> name_from_conmon(const Path& procfs, const ProcessFacts& process,
                                            const std::string& id) {
  for (const Ancestor& ancestor : process.ancestors) {
    if (ancestor.name != "conmon") continue;
    const auto words = read_arguments(procfs, ancestor.id.pid);
    const auto option = std::ranges::find(words, "-n");
    if (std::ranges::count(words, id) > 0 && words.end() - option > 1) return as_container_name(option[1]);
  }
  return std::nullopt;
}

// Only root may read Docker's files.
std::optional<std::string> name_from_docker_files(const Path& procfs, const std::string& id) {
  for (const Path& root : host_roots(procfs)) {
    const auto text =
        read_file(root / "var/lib/docker/containers" / id / "config.v2.json", longest_docker_config);
    if (!text || !check_json_limits(*text)) continue;
    const auto config = nlohmann::json::parse(*text, nullptr, false);
    if (const auto name = config.find("Name"); name != config.end() && name->is_string())
      return as_container_name(name->get_ref<const std::string&>());
  }
  return std::nullopt;
}

bool is_inside(const Path& procfs, int pid, const std::string& id) {
  const auto container = read_membership(procfs, pid).container;
  return container && container->id == id;
}

std::vector<const char*> clients_for(const Container& container) {
  if (container.pod_uid || container.runtime == "cri-o") return {};
  if (container.runtime == "docker") return {"docker"};
  if (container.runtime == "podman") return {"podman"};
  if (container.runtime == "containerd") return {"nerdctl"};
  return {"docker", "nerdctl"};
}

}  // namespace

std::optional<Container> read_container(const Path& procfs, const ProcessFacts& process) {
  auto container = read_membership(procfs, process.id.pid).container;
  if (!container) return container;
  container->entered_ticks = process.id.start_ticks;
  for (const Ancestor& ancestor : process.ancestors) {
    if (!is_inside(procfs, ancestor.id.pid, container->id)) break;
    container->entered_ticks = ancestor.id.start_ticks;
  }
  if (container->pod_uid) name_pod(procfs, *container);
  if (!container->name) container->name = name_from_conmon(procfs, process, container->id);
  if (!container->name) container->name = name_from_docker_files(procfs, container->id);
  return container;
}

std::optional<std::uint64_t> read_container_start(const Path& procfs, const std::string& id) {
  auto processes = read_all_stats(procfs);
  std::ranges::sort(processes, {}, &ProcessStat::id);
  for (const ProcessStat& process : processes)
    if (is_inside(procfs, process.id.pid, id)) return process.id.start_ticks;
  return std::nullopt;
}

std::optional<std::string> ask_container_name(const Container& container, Seconds limit) {
  const Time deadline = after(BootClock::now(), limit);
  for (const char* const name : clients_for(container)) {
    const auto client = find_program(name);
    const Seconds left = deadline - BootClock::now();
    if (!client || left <= 0s || container.id.starts_with('-')) continue;
    // The key tells the answer from a client's warnings.
    const auto result =
        run_program({*client, "container", "inspect", "--format", "name={{.Name}}", container.id}, left);
    if (result && result->exited_with(0))
      return as_container_name(find_value(result->output, "name", '=').value_or(""));
  }
  return std::nullopt;
}

}  // namespace gputare
