#include "node/driver/amd/kfd_processes.hpp"

#include <fmt/format.h>

#include <algorithm>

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

}  // namespace gputare::amd
