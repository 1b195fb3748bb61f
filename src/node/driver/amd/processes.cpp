#include "node/driver/amd/processes.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string_view>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

// Any file here can vanish between listing and reading, when its process or queue ends. What has
// vanished holds nothing; any other error is a failure.

using GpuIds = std::span<const std::uint64_t>;

Reading<std::vector<int>> numbered_in(const Path& folder, std::string_view prefix) {
  const auto names = list_names(folder, "KFD's process list");
  if (names) return numbered(*names, prefix);
  if (has_vanished(names.error())) return std::vector<int>{};
  return missing_for(names.error());
}

/// Returns `not_supported` if the file is not there.
Reading<std::uint64_t> number_in(const Path& file) {
  const auto text = read_bytes(file, "KFD's process list");
  if (text) return parse_number(*text);
  return has_vanished(text.error()) ? Missing::not_supported : missing_for(text.error());
}

Reading<Bytes> memory_of(const std::vector<Path>& contexts, GpuIds gpu_ids) {
  Bytes total{0};
  for (const auto& context : contexts) {
    for (const auto gpu_id : gpu_ids) {
      const auto bytes = number_in(context / fmt::format("vram_{}", gpu_id));
      if (bytes.is(Missing::not_supported)) continue;
      if (!bytes) return bytes.error();
      total += Bytes{static_cast<double>(*bytes)};
    }
  }
  return total;
}

Reading<bool> has_queue(const std::vector<Path>& contexts, GpuIds gpu_ids) {
  for (const auto& context : contexts) {
    const auto queues = numbered_in(context / "queues", "");
    if (!queues) return queues.error();
    for (const int queue : *queues) {
      const auto gpu_id = number_in(context / fmt::format("queues/{}/gpuid", queue));
      if (gpu_id.is(Missing::not_supported)) continue;
      if (!gpu_id) return gpu_id.error();
      if (std::ranges::find(gpu_ids, *gpu_id) != gpu_ids.end()) return true;
    }
  }
  return false;
}

/// An eviction stops all of a process's queues at once, so the longest is taken and not the sum.
Reading<Seconds> evicted_time(const std::vector<Path>& contexts, GpuIds gpu_ids) {
  Reading<Seconds> longest = Missing::not_supported;
  for (const auto& context : contexts) {
    for (const auto gpu_id : gpu_ids) {
      const auto milliseconds = number_in(context / fmt::format("stats_{}/evicted_ms", gpu_id));
      if (milliseconds.is(Missing::not_supported)) continue;
      if (!milliseconds) return milliseconds.error();
      longest = std::max(longest.value_or(0s), Seconds{static_cast<double>(*milliseconds) / 1e3});
    }
  }
  return longest;
}

/// Returns `not_supported` if the process is not on this GPU.
Reading<GpuProcess> read_process(int pid, const std::vector<Path>& contexts, GpuIds gpu_ids) {
  const auto memory = memory_of(contexts, gpu_ids);
  if (!memory || *memory == Bytes{0}) {
    const auto queued = has_queue(contexts, gpu_ids);
    if (!queued) return queued.error();
    if (!*queued) return memory ? Missing::not_supported : memory.error();
  }
  return GpuProcess{
      .driver_pid = pid, .compute = true, .memory = memory, .evicted_time = evicted_time(contexts, gpu_ids)};
}

/// A process's folder is named "4100" or "pid:4100-id:1".
std::optional<int> pid_in(std::string_view name) {
  constexpr std::string_view prefix = "pid:";
  if (name.starts_with(prefix)) name = name.substr(0, name.find("-id:")).substr(prefix.size());
  return parse_integer<int>(name);
}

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

bool is_listed_by(const KfdProcesses& kfd, const DrmProcess& process) {
  if (std::ranges::find(kfd.on_gpu, process.pid, &GpuProcess::driver_pid) != kfd.on_gpu.end()) return true;
  // In a container KFD knows the process by the host's PID, and nothing maps that to ours.
  return process.holds_kfd && !kfd.on_gpu.empty() && !std::ranges::binary_search(kfd.all_pids, process.pid);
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
std::map<int, Usage> usage_by_pid(const std::vector<OpenDrmClient>& open_clients, const KfdProcesses& kfd) {
  std::set<std::uint64_t> counted;
  std::map<std::uint64_t, const OpenDrmClient*> users;
  for (const auto& opened : open_clients) {
    if (!opened.client.id) continue;
    if (is_listed_by(kfd, opened.process)) counted.insert(*opened.client.id);
    const OpenDrmClient*& user = users[*opened.client.id];
    if (user == nullptr || is_likelier_user(opened.process, user->process)) user = &opened;
  }

  std::map<int, Usage> usages;
  for (const auto& opened : open_clients) {
    const DrmClient& client = opened.client;
    if (is_listed_by(kfd, opened.process)) continue;
    if (client.id && (counted.contains(*client.id) || users.at(*client.id) != &opened)) continue;
    Usage& usage = usages[opened.process.pid];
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

/// Whether the process has a queue on any GPU. Returns nothing where the driver does not show queues.
std::optional<bool> holds_any_queue(const std::vector<Path>& contexts) {
  bool all_are_shown = true;
  for (const Path& context : contexts) {
    const auto queues = list_names(context / "queues", "KFD's process list");
    if (queues && !queues->empty()) return true;
    if (queues) continue;
    const auto names = list_names(context, "KFD's process list");
    all_are_shown = all_are_shown && !names && has_vanished(names.error());
  }
  return all_are_shown ? std::optional{false} : std::nullopt;
}

// Pages that are freed on the GPU never appear in page_out, so this is an upper bound.
Bytes migrated_memory(const Path& counters) {
  const auto pages = [&](const char* name) { return parse_number(read_text(counters, name).value_or("")); };
  const auto in = pages("page_in");
  if (!in || *in == 0) return Bytes{0};
  // Without the count of the pages that left, none is known to be there, so no memory counts as migrated.
  const auto out = pages("page_out");
  if (!out || *out > *in) return Bytes{0};
  return Bytes{static_cast<double>(*in - *out) * static_cast<double>(::sysconf(_SC_PAGESIZE))};
}

}  // namespace

// Some drivers put a process's further contexts inside its folder, and others beside it.
Reading<KfdContexts> list_kfd_contexts(const Path& folder) {
  const auto names = list_names(folder, "KFD's process list");
  if (!names) return missing_for(names.error());
  KfdContexts contexts;
  for (const std::string& name : *names) {
    const auto pid = pid_in(name);
    if (!pid) continue;
    const auto inner = numbered_in(folder / name, "context_");
    if (!inner) return inner.error();
    contexts[*pid].push_back(folder / name);
    for (const int number : *inner)
      contexts[*pid].push_back(folder / name / fmt::format("context_{}", number));
  }
  return contexts;
}

Reading<KfdProcesses> read_kfd_processes(const Path& folder, GpuIds gpu_ids,
                                         std::span<const int> partitions) {
  const auto listed = list_kfd_contexts(folder);
  if (!listed) return listed.error();
  KfdProcesses processes;
  for (const auto& [pid, contexts] : *listed) {
    processes.all_pids.push_back(pid);
    auto process = read_process(pid, contexts, gpu_ids);
    if (process.is(Missing::not_supported)) continue;
    if (!process) return process.error();
    for (std::size_t place = 0; place < partitions.size(); ++place)
      if (read_process(pid, contexts, gpu_ids.subspan(place, 1)))
        process->partitions.push_back(partitions[place]);
    processes.on_gpu.push_back(std::move(*process));
  }
  return processes;
}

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
  for (const auto& [pid, usage] : usage_by_pid(sources_.drm_clients->open_clients(sources_.address), kfd)) {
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

void add_kfd_details(ProcessesListed& listed, const ProcessSources& sources) {
  if (!sources.kfd_folder || !sources.gpu_ids) return;
  auto contexts_by_pid = list_kfd_contexts(*sources.kfd_folder);
  if (!contexts_by_pid) return;
  Bytes migrated{0};
  for (GpuProcess& process : listed.processes) {
    if (process.pid_is_local) continue;
    const auto& contexts = (*contexts_by_pid)[process.driver_pid];
    process.has_queue = holds_any_queue(contexts);
    for (const Path& context : contexts)
      for (const auto id : *sources.gpu_ids)
        migrated += migrated_memory(context / fmt::format("counters_{}", id));
  }
  if (migrated > Bytes{0}) listed.managed_memory = migrated;
}

}  // namespace gputare::amd
