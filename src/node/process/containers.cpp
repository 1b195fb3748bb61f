#include "node/process/containers.hpp"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>

#include "base/json_limits.hpp"
#include "base/os/child_process.hpp"
#include "base/text.hpp"
#include "node/process/cgroup.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

/// The long options of docker, podman and nerdctl that take no value. All others do.
constexpr std::string_view switches =
    "--attach --debug --debug-full --detach --details --disable-content-trust --dry-run --env-host "
    "--experimental "
    "--follow --http-proxy --init --insecure-registry --interactive --no-healthcheck --no-hosts --no-stdin "
    "--oom-kill-disable --privileged --publish-all --quiet --read-only --read-only-tmpfs --remote --replace "
    "--rm --rmi --rootfs --sig-proxy --syslog --timestamps --tls --tls-verify --tlsverify --tty "
    "--use-api-socket";

/// Reads a command line from operand to operand.
class ClientArguments {
 public:
  explicit ClientArguments(std::span<const std::string> words) : rest_(words) {}

  /// `letters` are the short options that take no value here.
  std::string next_operand(std::string_view letters) {
    while (!rest_.empty()) {
      std::string word = take();
      if (word == "--") return take();
      if (!word.starts_with('-')) return word;
      if (word.starts_with("--name=")) name_ = word.substr(word.find('=') + 1);
      if (!wants_value(word, letters) || (!rest_.empty() && rest_.front().starts_with("--"))) continue;
      if (auto value = take(); word == "--name") name_ = std::move(value);
    }
    return {};
  }

  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }

 private:
  static bool wants_value(std::string_view option, std::string_view letters) {
    if (option.starts_with("--"))
      return option.find('=') == std::string_view::npos && !is_among(option, switches);
    return option.find_first_not_of(letters, 1) == option.size() - 1;
  }

  std::string take() {
    if (rest_.empty()) return {};
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  std::span<const std::string> rest_;
  std::optional<std::string> name_;
};

// Compose speaks of services, and makes up the containers' names.
std::optional<ContainerClient> parse_compose(ClientArguments& arguments) {
  auto verb = arguments.next_operand("");
  if (verb == "compose") verb = arguments.next_operand("");
  if (!is_among(verb, "up run exec")) return std::nullopt;
  return ContainerClient{.enters = verb == "exec"};
}

std::optional<ContainerClient> parse_verb(ClientArguments& arguments) {
  auto verb = arguments.next_operand("Dr");
  if (verb == "container") verb = arguments.next_operand("");
  if (verb == "compose") return parse_compose(arguments);
  if (verb == "run") {
    arguments.next_operand("ditPq");
    return ContainerClient{.target = arguments.name()};
  }
  if (!is_among(verb, "exec start attach wait logs")) return std::nullopt;
  auto target = arguments.next_operand("adfit");
  if (target.empty()) return std::nullopt;
  return ContainerClient{.enters = verb == "exec", .target = std::move(target)};
}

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

// After `docker run -d`, the `docker wait` that names the container may come a little later than its process.
constexpr Seconds search_span = 3s;
constexpr Seconds search_interval = 400ms;
constexpr Seconds remembered_for = 1min;

}  // namespace

std::optional<ContainerClient> parse_container_client(std::span<const std::string> words) {
  // A client that is a script has its interpreter ahead of it, and perhaps the one option of its #! line.
  const std::size_t places = words.size() > 1 && words[1].starts_with('-') ? 3 : 2;
  for (std::size_t at = 0; at < std::min(words.size(), places); ++at) {
    const auto program = std::string_view{words[at]}.substr(words[at].rfind('/') + 1);
    ClientArguments arguments{words.subspan(at + 1)};
    if (is_among(program, "docker podman podman-remote nerdctl")) return parse_verb(arguments);
    if (is_among(program, "docker-compose podman-compose")) return parse_compose(arguments);
  }
  return std::nullopt;
}

std::vector<ContainerClient> find_container_clients(std::span<const ProcessId> processes) {
  std::vector<ContainerClient> clients;
  // sudo, a wrapper script and a plugin all repeat the client's words, and must not each claim a container.
  std::set<int> parts_of_clients;
  for (const ProcessId& process : processes) {
    auto client = parse_container_client(read_arguments("/proc", process.pid));
    const auto stat = client ? read_stat("/proc", process.pid) : std::nullopt;
    if (!stat) continue;
    parts_of_clients.insert(process.pid);
    if (parts_of_clients.contains(stat->parent)) continue;
    client->pid = process.pid;
    client->start_ticks = process.start_ticks;
    clients.push_back(std::move(*client));
  }
  return clients;
}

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

ContainerWatch::ContainerWatch(Config config, OwnProcesses own)
    : config_(std::move(config)), own_(own), own_container_(read_membership("/proc", ::getpid()).container) {}

std::vector<ProcessFacts*> ContainerWatch::in_other_containers(ProcessesListed& listed) const {
  std::vector<ProcessFacts*> found;
  for (GpuProcess& process : listed.processes) {
    if (!process.facts || !process.facts->container) continue;
    const std::string& id = process.facts->container->id;
    if (!id.empty() && (!own_container_ || own_container_->id != id)) found.push_back(&process.facts.edit());
  }
  return found;
}

void ContainerWatch::inspect(ProcessesListed& listed, Time now) {
  const auto processes = in_other_containers(listed);
  if (processes.empty()) return;
  const std::lock_guard lock{mutex_};
  for (const ProcessFacts* process : processes)
    if (own_.is_young(process->id)) search_for_clients(process->id, now);
  listed.own_clients = clients_;

  const bool needs_names =
      config_.needs_names ||
      std::ranges::any_of(clients_, [](const ContainerClient& client) { return client.target.has_value(); });
  for (ProcessFacts* process : processes) {
    Container& container = *process->container;
    Known& known = containers_[container.id];
    known.last_seen = now;
    if (!clients_.empty() && !known.start_ticks)
      known.start_ticks =
          read_container_start(config_.procfs, container.id).value_or(container.entered_ticks);
    container.start_ticks = known.start_ticks;
    if (needs_names && !container.name && !known.name.valid() && config_.lookup_timeout > 0s)
      known.name = std::async(std::launch::async, ask_container_name, container, config_.lookup_timeout);
  }
  forget_ended(now);
}

void ContainerWatch::search_for_clients(const ProcessId& process, Time now) {
  const bool is_new = met_.insert_or_assign(process, now).second;
  if (is_new) last_new_process_ = now;
  const bool again = now - last_new_process_ <= search_span && now - last_search_ >= search_interval;
  if (now == last_search_ || (!is_new && !again)) return;
  clients_ = find_container_clients(own_.list());
  last_search_ = now;
}

void ContainerWatch::forget_ended(Time now) {
  std::erase_if(met_, [&](const auto& process) { return now - process.second > remembered_for; });
  std::erase_if(containers_, [&](const auto& container) {
    return now - container.second.last_seen > remembered_for + config_.lookup_timeout;
  });
}

void ContainerWatch::add_names(ProcessesListed& listed, bool patient) {
  const Time deadline = after(BootClock::now(), patient ? config_.lookup_timeout : 0s);
  for (ProcessFacts* process : in_other_containers(listed)) {
    std::unique_lock lock{mutex_};
    const auto name = containers_[process->container->id].name;
    lock.unlock();
    if (name.valid() && name.wait_for(deadline - BootClock::now()) == std::future_status::ready && name.get())
      process->container->name = name.get();
  }
}

}  // namespace gputare
