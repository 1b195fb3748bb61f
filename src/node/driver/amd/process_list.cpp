#include "node/driver/amd/process_list.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string_view>

namespace gputare::amd {
namespace {

// An idle MI3xx holds about 0.3 GB that belongs to no process.
constexpr Bytes idle_memory = mebibytes(512);
// Merely opening the device, as monitors do and HIP does for every GPU, allocates page tables.
constexpr Bytes monitor_memory = mebibytes(16);
// Engine time is booked when a job ends, so over a shorter span one frame would look like a load.
constexpr Seconds shortest_busy_span = 400ms;

// These programs open the device for a compositor, or keep its descriptor safe, and never use it. The kernel
// cuts names to 15 characters.
constexpr auto session_managers =
    std::to_array<std::string_view>({"systemd", "systemd-logind", "elogind", "elogind-daemon", "seatd"});

struct Usage {
  Reading<Bytes> vram = Bytes{0};
  Reading<Bytes> gtt = Bytes{0};
  std::optional<Seconds> engine_time;

  [[nodiscard]] bool is_a_monitors() const {
    return vram && gtt && *vram + *gtt <= monitor_memory && engine_time.value_or(0s) == 0s;
  }
};

void add_size(Reading<Bytes>& sum, const Reading<Bytes>& more) {
  if (sum) sum = more ? *sum + *more : more;
}

bool is_listed_by(const KfdProcesses& kfd, const DrmProcess& holder) {
  if (std::ranges::find(kfd.on_gpu, holder.pid, &GpuProcess::driver_pid) != kfd.on_gpu.end()) return true;
  // In a container KFD knows the process by the host's PID, and nothing maps that to ours.
  return holder.holds_kfd && !kfd.on_gpu.empty() && !std::ranges::binary_search(kfd.all_pids, holder.pid);
}

bool descends_from(const DrmProcess& child, const DrmProcess& parent) {
  return std::ranges::count(child.ancestors, parent.pid) > 0;
}

bool manages_sessions(const DrmProcess& process) {
  return std::ranges::count(session_managers, process.name) > 0;
}

/// Of two processes that hold one client, whether `one` is likelier to be its user. A forked copy of a
/// program has only inherited the descriptor, while another program has been handed it.
bool is_likelier_user(const DrmProcess& one, const DrmProcess& other) {
  if (manages_sessions(one) != manages_sessions(other)) return manages_sessions(other);
  if (one.pid == 1 || other.pid == 1) return other.pid == 1;
  if (descends_from(one, other)) return one.name != other.name;
  return descends_from(other, one) && one.name == other.name;
}

/// Counts each client once, under the process that uses it, leaving out what KFD has counted.
std::map<int, Usage> usage_by_pid(const std::vector<DrmHolder>& holders, const KfdProcesses& kfd) {
  std::set<std::uint64_t> counted;
  std::map<std::uint64_t, const DrmHolder*> users;
  for (const auto& holder : holders) {
    if (!holder.client.id) continue;
    if (is_listed_by(kfd, holder.process)) counted.insert(*holder.client.id);
    const DrmHolder*& user = users[*holder.client.id];
    if (user == nullptr || is_likelier_user(holder.process, user->process)) user = &holder;
  }

  std::map<int, Usage> usages;
  for (const auto& holder : holders) {
    const DrmClient& client = holder.client;
    if (is_listed_by(kfd, holder.process)) continue;
    if (client.id && (counted.contains(*client.id) || users.at(*client.id) != &holder)) continue;
    Usage& usage = usages[holder.process.pid];
    add_size(usage.vram, client.vram);
    add_size(usage.gtt, client.gtt);
    if (client.engine_time) usage.engine_time = usage.engine_time.value_or(0s) + *client.engine_time;
  }
  return usages;
}

bool is_unexplained(Bytes used, const KfdProcesses& kfd) {
  for (const auto& process : kfd.on_gpu)
    if (process.memory) used = used - *process.memory;
  return used > idle_memory;
}

}  // namespace

Reading<std::vector<GpuProcess>> ProcessList::read(const Reading<Bytes>& used) {
  if (used.is(Missing::device_lost)) return Missing::device_lost;

  KfdProcesses kfd;
  const bool has_kfd = sources_.kfd_folder && !sources_.gpu_ids.is(Missing::not_supported);
  if (has_kfd) {
    if (!sources_.gpu_ids) return sources_.gpu_ids.error();
    auto listed = read_kfd_processes(*sources_.kfd_folder, *sources_.gpu_ids, sources_.partitions);
    if (!listed) return listed.error();
    kfd = std::move(*listed);
  }

  if (used ? is_unexplained(*used, kfd) : !has_kfd) sources_.drm_clients->search_if_due();
  auto processes = drm_processes(kfd);
  processes.insert(processes.begin(), kfd.on_gpu.begin(), kfd.on_gpu.end());
  // fdinfo shows only some processes, so finding none there is no evidence by itself.
  if (processes.empty() && !has_kfd && !used) return used.error();
  return processes;
}

std::vector<GpuProcess> ProcessList::drm_processes(const KfdProcesses& kfd) {
  std::vector<GpuProcess> processes;
  std::map<int, EngineUse> engine_uses;
  for (const auto& [pid, usage] : usage_by_pid(sources_.drm_clients->holders(sources_.address), kfd)) {
    if (usage.is_a_monitors()) continue;
    GpuProcess process{.driver_pid = pid,
                       .compute = !may_draw_,
                       .graphics = may_draw_,
                       .memory = usage.vram,
                       .pid_is_local = true};
    if (may_draw_) process.busy = Missing::not_supported;
    if (may_draw_ && usage.engine_time)
      process.busy = (engine_uses[pid] = engine_use(pid, *usage.engine_time)).busy;
    processes.push_back(std::move(process));
  }
  engine_uses_ = std::move(engine_uses);
  return processes;
}

ProcessList::EngineUse ProcessList::engine_use(int pid, Seconds engine_time) const {
  const Time now = BootClock::now();
  const auto known = engine_uses_.find(pid);
  if (known == engine_uses_.end() || engine_time < known->second.engine_time) return {now, engine_time};
  const EngineUse& before = known->second;
  const Seconds span = now - before.when;
  if (span < shortest_busy_span) return before;
  // The share is rounded to a whole percent, since a process list is recorded whenever it differs from the
  // last.
  const double share = std::min(1.0, (engine_time - before.engine_time) / span);
  return {now, engine_time, percent(std::round(share * 100))};
}

}  // namespace gputare::amd
