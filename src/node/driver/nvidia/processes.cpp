#include "node/driver/nvidia/processes.hpp"

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstring>
#include <map>
#include <set>

namespace gputare::nvidia {
namespace {

constexpr std::size_t usual_size = sizeof(nvml::ProcessV2);
constexpr std::size_t wide_size = 32;
constexpr std::byte untouched{0xA5};
constexpr unsigned largest_pid = 1U << 22;  // the kernel's PID_MAX_LIMIT

using Records = std::vector<nvml::ProcessV2>;
template <class Record>
using ListFunction = Function<nvml::Handle, unsigned*, Record*>;

/// Follows NVML's protocol for the size of a list, around `ask(capacity)`, which sets `count`. Starting with
/// room to spare saves the call that only asks for the size, and the list may grow again before the next try.
template <class Ask>
nvml::Return ask_with_enough_room(unsigned& count, const Ask& ask) {
  constexpr unsigned most_entries = 16384;
  for (unsigned capacity = 128;; capacity = 2 * std::min(std::max(capacity, count), most_entries / 2)) {
    count = capacity;
    if (const nvml::Return code = ask(capacity); code != nvml::insufficient_size || capacity == most_entries)
      return code;
  }
}

template <class Record>
Reading<Records> read_list(Gpu& gpu, const ListFunction<Record>& list) {
  Support& support = gpu.support(list);
  if (support.is_lacking()) return Missing::not_supported;
  ProcessRecords records(0);
  unsigned count = 0;
  const nvml::Return code = ask_with_enough_room(count, [&](unsigned capacity) {
    records = ProcessRecords(capacity);
    return list(gpu.handle(), &count, records.data<Record>());
  });
  if (const auto why = support.note(code)) return *why;
  return records.parse(count, sizeof(Record));
}

Reading<Records> read_list(Gpu& gpu, const ListFunction<nvml::ProcessV2>& list,
                           const ListFunction<nvml::ProcessV1>& old_list) {
  auto records = read_list(gpu, list);
  return records.is(Missing::not_supported) ? read_list(gpu, old_list) : records;
}

/// Joins the entries that several lists have for one process.
class Merger {
 public:
  explicit Merger(const Quirks& quirks) : zero_size_is_unknown_(quirks.zero_size_is_unknown) {}

  void add(const Records& records, bool GpuProcess::* kind) {
    for (const auto& record : records) {
      Entry& entry = entries_[static_cast<int>(record.pid)];
      entry.process.*kind = true;
      if (record.gpuInstanceId != no_mig_instance)
        entry.instances.insert(
            {static_cast<int>(record.gpuInstanceId), static_cast<int>(record.computeInstanceId)});
      // Each list repeats the whole of what a process holds in a GPU instance.
      Reading<Bytes>& size = entry.size_by_instance[record.gpuInstanceId];
      if (const auto listed = size_in(record); !size || (listed && *listed > *size)) size = listed;
    }
  }

  [[nodiscard]] std::vector<GpuProcess> processes() const {
    std::vector<GpuProcess> processes;
    for (const auto& [pid, entry] : entries_) {
      GpuProcess& process = processes.emplace_back(entry.process);
      process.driver_pid = pid;
      process.compute = process.compute || process.mps_client;
      process.mig_instances.assign(entry.instances.begin(), entry.instances.end());
      process.memory = Bytes{0};
      for (const auto& [instance, size] : entry.size_by_instance)
        if (process.memory) process.memory = size ? Reading<Bytes>(*process.memory + *size) : size;
    }
    return processes;
  }

 private:
  struct Entry {
    GpuProcess process;
    std::set<MigInstance> instances;
    std::map<unsigned, Reading<Bytes>> size_by_instance;
  };

  [[nodiscard]] Reading<Bytes> size_in(const nvml::ProcessV2& record) const {
    // WSL2 never knows a size: Windows manages the memory.
    if (record.usedGpuMemory == nvml::not_available) return Missing::not_supported;
    if (record.usedGpuMemory == 0 && zero_size_is_unknown_) return Missing::not_supported;
    return in_bytes(Reading<unsigned long long>(record.usedGpuMemory));
  }

  bool zero_size_is_unknown_;
  std::map<int, Entry> entries_;
};

/// Each PID's highest share of the last second. A process that used nothing has no sample.
Reading<std::map<int, unsigned>> read_recent_percents(Gpu& gpu) {
  const auto& function = gpu.api().process_utilization;
  Support& support = gpu.support(function);
  if (support.is_lacking()) return Missing::not_supported;

  // Asked for everything, the driver would average over ten seconds.
  const auto since = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::system_clock::now().time_since_epoch() - 1s);
  std::vector<nvml::ProcessUtilization> samples;
  unsigned count = 0;
  const nvml::Return code = ask_with_enough_room(count, [&](unsigned capacity) {
    samples.assign(capacity, {});
    return function(gpu.handle(), samples.data(), &count, static_cast<unsigned long long>(since.count()));
  });

  std::map<int, unsigned> percents;
  if (code == nvml::not_found) return percents;
  if (const auto why = support.note(code)) return *why;
  if (count > samples.size()) return Missing::garbled;
  for (const auto& sample : std::span(samples).first(count)) {
    if (sample.smUtil == 0) continue;
    unsigned& highest = percents[static_cast<int>(sample.pid)];
    highest = std::max(highest, sample.smUtil);
  }
  return percents;
}

}  // namespace

ProcessRecords::ProcessRecords(unsigned capacity)
    : capacity_(capacity), bytes_(capacity * wide_size, untouched) {}

bool ProcessRecords::holds_wide_records(std::size_t count) const {
  const auto last_written =
      std::find_if(bytes_.rbegin(), bytes_.rend(), [](std::byte byte) { return byte != untouched; });
  const auto written = static_cast<std::size_t>(bytes_.rend() - last_written);
  // A driver that went beyond the records has cleared all the room that it was offered.
  const std::size_t records_written = written > count * wide_size ? capacity_ : count;
  if (written <= records_written * usual_size) return false;

  for (std::size_t record = 1; record < count; ++record) {
    unsigned pid = 0;
    std::memcpy(&pid, &bytes_[record * wide_size], sizeof pid);
    if (pid == 0 || pid > largest_pid) return false;
  }
  return true;
}

Reading<std::vector<nvml::ProcessV2>> ProcessRecords::parse(unsigned count, std::size_t declared_size) const {
  if (count > capacity_) return Missing::garbled;
  const bool wide = count > 1 && declared_size == usual_size && holds_wide_records(count);
  const std::size_t stride = wide ? wide_size : declared_size;

  // Each kind of record begins with the members of the narrower ones.
  std::vector<nvml::ProcessV2> records(
      count, {.gpuInstanceId = no_mig_instance, .computeInstanceId = no_mig_instance});
  for (std::size_t place = 0; place < count; ++place) {
    std::memcpy(&records[place], &bytes_[place * stride], declared_size);
    if (records[place].pid > INT_MAX) return Missing::garbled;
  }
  return records;
}

Reading<std::vector<GpuProcess>> read_processes(std::span<Gpu> handles, const Quirks& quirks) {
  Merger merger(quirks);
  for (Gpu& gpu : handles) {
    const nvml::Functions& api = gpu.api();
    const auto compute = read_list(gpu, api.compute_processes, api.old_compute_processes);
    if (!compute) return compute.error();
    merger.add(*compute, &GpuProcess::compute);

    // A GPU may do without graphics or MPS. But a list that fails could hide anyone.
    for (const auto& [records, kind] :
         {std::pair{read_list(gpu, api.graphics_processes, api.old_graphics_processes),
                    &GpuProcess::graphics},
          std::pair{read_list(gpu, api.mps_processes, api.old_mps_processes), &GpuProcess::mps_client}}) {
      if (records.is(Missing::not_supported)) continue;
      if (!records) return records.error();
      merger.add(*records, kind);
    }
  }
  return merger.processes();
}

void read_graphics_load(Gpu& gpu, std::span<GpuProcess> processes) {
  if (std::ranges::none_of(processes, &GpuProcess::graphics)) return;
  const auto percents = read_recent_percents(gpu);
  // Driver 560 gives host PIDs here and the container's in its lists. A load under a PID that no list
  // has could then be any process's, so having no sample does not prove one idle.
  const bool all_matched = percents && std::ranges::all_of(*percents, [&](const auto& sample) {
                             return std::ranges::count(processes, sample.first, &GpuProcess::driver_pid) > 0;
                           });
  for (GpuProcess& process : processes) {
    if (!process.graphics) continue;
    if (!percents) {
      process.busy = percents.error();
    } else if (const auto sample = percents->find(process.driver_pid); sample != percents->end()) {
      process.busy = from_percent(sample->second);
    } else if (all_matched) {
      process.busy = Ratio{0};
    }
  }
}

}  // namespace gputare::nvidia
