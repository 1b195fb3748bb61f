#include "node/keeper/view_service.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <random>
#include <thread>
#include <utility>

#include "base/os/link.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/screening.hpp"
#include "node/process/pid_namespace.hpp"
#include "node/process/procfs.hpp"
#include "node/process/resolver.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_question = 256;

/// What the channels of one client share. None of it changes.
struct Viewer {
  PidNamespace pids;
  PidDisguise disguise;
  /// It has the site's --ignore.
  Policy policy;
};

class ViewChannel {
 public:
  ViewChannel(Link link, OpenGpu gpu, std::shared_ptr<const Viewer> viewer)
      : link_(std::move(link)), gpu_(std::move(gpu)), viewer_(std::move(viewer)) {}

  void serve() {
    while (!link_.closed()) {
      std::array wanted{link_.interest()};
      wait_for_any(wanted, Time::max());
      link_.flush();
      while (link_.receive()) {
        if (link_.backlog() > 0) return;  // The client asks without reading the answers.
        link_.send(encode(list()));
      }
    }
  }

 private:
  HostList list() {
    auto processes = gpu_.device->processes();
    if (!processes) return {.count = processes.error()};
    ProcessesListed listed{gpu_.info.uuid, std::move(*processes)};
    resolver_.resolve(listed.processes);
    gpu_.device->add_container_details(listed);
    HostList told{.count = Count{static_cast<double>(listed.processes.size())},
                  .managed_memory = listed.managed_memory};
    const auto earlier = std::exchange(local_pids_, {});
    for (GpuProcess& process : listed.processes)
      told.processes.push_back(screen(std::move(process), earlier));
    return told;
  }

  using LocalPids = std::map<ProcessId, std::optional<int>>;

  GpuProcess screen(GpuProcess process, const LocalPids& earlier) {
    if (process.facts) {
      const ProcessId id = process.facts->id;
      const auto known = earlier.find(id);
      const auto local = known != earlier.end() ? known->second : viewer_->pids.translate(id.pid);
      if (local) local_pids_[id] = *local;
      if (local && *local) return as_insider(process, **local);
      if (!local) {
        // It may be the client's own, so it must not be shown as a stranger.
        const auto stat = read_stat("/proc", id.pid);
        process.lookup = stat && !stat->dead ? Lookup::hidden : Lookup::exited;
        process.facts = {};
      }
    }
    GpuProcess told = as_anonymous(process, viewer_->disguise);
    told.harmless = owner_of(process, viewer_->policy, nullptr, false) == Owner::ignored;
    return told;
  }

  Link link_;
  OpenGpu gpu_;
  std::shared_ptr<const Viewer> viewer_;
  ProcessResolver resolver_{"/proc", false};
  /// Where each listed process is. The driver may list one long after /proc has stopped telling.
  LocalPids local_pids_;
};

Result<OpenGpu> find_viewable(const KeptNode& node, const std::string& uuid,
                              const std::vector<std::string>& proven) {
  if (std::ranges::count(proven, uuid) == 0) return fail(unproven_gpu_error());
  auto gpu = node.find(uuid);
  if (gpu && has_mig_instances(gpu->info))
    return fail("under MIG, the GPU's device does not show which instances are yours");
  return gpu;
}

}  // namespace

Result<std::vector<UniqueFd>> open_view_channels(const KeptNode& node, const std::vector<std::string>& gpus,
                                                 const std::vector<std::string>& proven,
                                                 const DaemonClient& client, const DaemonRules& rules) {
  if (!node.setup().procfs && !in_host_pid_namespace())
    return fail("it does not see the host's processes itself",
                "have an administrator run it in the host's PID namespace");
  auto pids = PidNamespace::of(client.peer.pid);
  if (!pids)
    return fail("it cannot look at your PID namespace: " + pids.error().text(),
                "have an administrator give it the host's PID namespace and CAP_SYS_PTRACE");
  std::random_device random;
  const auto viewer = std::make_shared<const Viewer>(
      Viewer{std::move(*pids), PidDisguise{std::uniform_int_distribution<std::uint64_t>{}(random)},
             Policy{.ignore = rules.harmless}});

  std::vector<UniqueFd> clients_ends;
  for (const auto& uuid : gpus) {
    std::array ends{-1, -1};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      return fail("it cannot make a channel: " + last_error().value().text());
    clients_ends.emplace_back(ends[0]);
    Link link{UniqueFd{ends[1]}, longest_question};
    const auto gpu = find_viewable(node, uuid, proven);
    link.send(encode(Message{Reply{.error = error_of(gpu)}}));
    if (gpu) std::thread{&ViewChannel::serve, ViewChannel{std::move(link), *gpu, viewer}}.detach();
  }
  return clients_ends;
}

}  // namespace gputare
