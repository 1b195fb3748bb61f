#include "commands/slurm_hooks/numbering.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "node/selection/gpu_list.hpp"

namespace gputare::hooks {
namespace {

// Each whole AMD GPU has one unit, and it stands for the GPU.
JobDevice as_given_out(JobDevice device) {
  if (device.gpu->vendor == Vendor::amd && device.gpu->units.size() == 1) device.unit = nullptr;
  return device;
}

// A lost NVIDIA GPU no longer reports its minor number, so it gets the gap that it leaves among the other
// GPUs' numbers.
std::map<int, int> minors_by_index(std::span<const GpuInfo> gpus, Vendor vendor) {
  std::set<int> taken;
  for (const auto& gpu : gpus)
    if (gpu.vendor == vendor && gpu.minor) taken.insert(*gpu.minor);
  std::map<int, int> minors;
  int gap = 0;
  for (const auto& gpu : gpus) {
    if (gpu.vendor != vendor) continue;
    while (taken.contains(gap)) ++gap;
    minors[gpu.index] = gpu.minor ? *gpu.minor : vendor == Vendor::nvidia ? gap++ : INT_MAX;
  }
  return minors;
}

// On a node that also has NVIDIA GPUs, an AMD GPU is most often the one built into the processor.
Vendor vendor_of(std::span<const GpuInfo> gpus, const Job& job) {
  const auto has = [&](Vendor vendor) { return std::ranges::count(gpus, vendor, &GpuInfo::vendor) > 0; };
  return has(Vendor::amd) && (job.is_for_amd || !has(Vendor::nvidia)) ? Vendor::amd : Vendor::nvidia;
}

tl::unexpected<Error> matches_nothing(const Job& job, const GpuEntry& entry) {
  return fail(fmt::format("'{}' in {} matches no GPU of this node", entry.text, job.gpu_variable),
              "compare gres.conf with gputare status");
}

Result<JobDevices> pick(std::span<const GpuInfo> gpus, const Job& job, const JobDevices& slurms_list) {
  JobDevices picked;
  for (const auto& entry : job.gpus) {
    if (entry.is_uuid()) {
      const auto named = selection::parse_gpu_list(gpus, entry.text);
      if (!named) return matches_nothing(job, entry);
      picked.push_back(as_given_out(named->front()));
    } else if (entry.number && *entry.number < slurms_list.size()) {
      picked.push_back(slurms_list[*entry.number]);
    } else {
      return matches_nothing(job, entry);
    }
  }
  return picked;
}

Result<JobDevices> pick_in_any_order(std::span<const GpuInfo> gpus, const Job& job, Vendor vendor) {
  auto by_index = pick(gpus, job, in_order(gpus, vendor, GpuOrder::index));
  if (!by_index) return by_index;
  std::vector<std::string> readings;
  bool agree = true;
  for (const auto& [order, name] : names(GpuOrder{})) {
    if (order == GpuOrder::kfd && vendor != Vendor::amd) continue;
    const JobDevices reading = *pick(gpus, job, in_order(gpus, vendor, order));
    agree = agree && std::ranges::is_permutation(reading, *by_index);
    readings.push_back(fmt::format("{} by {}", label_indexes(selection::gpu_indexes(reading)), name));
  }
  if (agree) return by_index;
  return fail(
      fmt::format("Slurm's numbers could mean {}, so nothing is checked or changed by them",
                  join(readings, ", or ")),
      "set gpu-numbers to index if gres.conf has AutoDetect, or to minor if it lists the device files");
}

Result<JobDevices> pick_as_configured(std::span<const GpuInfo> gpus, const Job& job, Vendor vendor,
                                      const std::string& meaning) {
  if (const auto order = from_name<GpuOrder>(meaning)) return pick(gpus, job, in_order(gpus, vendor, *order));
  if (std::ranges::all_of(job.gpus, &GpuEntry::is_uuid)) return pick(gpus, job, {});
  auto listed = selection::parse_gpu_list(gpus, meaning);
  if (!listed) return failed_to("use gpu-numbers", listed.error());
  std::ranges::transform(*listed, listed->begin(), as_given_out);
  return pick(gpus, job, *listed);
}

}  // namespace

JobDevices in_order(std::span<const GpuInfo> gpus, Vendor vendor, GpuOrder order) {
  JobDevices devices;
  for (const auto& gpu : gpus) {
    if (gpu.vendor != vendor) continue;
    if (gpu.units.empty()) devices.push_back({&gpu});
    for (const auto& unit : gpu.units) devices.push_back({&gpu, &unit});
  }
  const auto minors = minors_by_index(gpus, vendor);
  const auto number = [&](const JobDevice& device) {
    if (order == GpuOrder::minor) return minors.at(device.gpu->index);
    if (order == GpuOrder::kfd && vendor == Vendor::amd)
      return device.unit != nullptr ? device.unit->order : INT_MAX;
    return device.gpu->index;
  };
  // Ties keep the order in which they were listed, which is that of their addresses.
  std::ranges::sort(devices, {}, [&](const JobDevice& device) {
    return std::tuple{number(device), device.gpu, device.unit};
  });
  std::ranges::transform(devices, devices.begin(), as_given_out);
  return devices;
}

Result<JobGpus> find_job_gpus(std::span<const GpuInfo> gpus, const Job& job,
                              const std::optional<std::string>& meaning, bool inside_job) {
  const Vendor vendor = vendor_of(gpus, job);
  // With PrologFlags=RunInJob, the job's device cgroup holds the hook too.
  auto reachable = in_order(gpus, vendor, GpuOrder::index);
  std::erase_if(reachable, [](const JobDevice& device) { return device.gpu->forbidden; });
  if (inside_job && reachable.size() == job.gpus.size()) return JobGpus{reachable, true};

  return (meaning ? pick_as_configured(gpus, job, vendor, *meaning) : pick_in_any_order(gpus, job, vendor))
      .map([](const JobDevices& devices) { return JobGpus{devices}; });
}

}  // namespace gputare::hooks
