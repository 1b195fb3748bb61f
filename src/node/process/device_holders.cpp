#include "node/process/device_holders.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr Seconds longest_handover = 3s;
constexpr Seconds brief_life = 1s;

bool is_device(const std::string& path, Vendor vendor) {
  return vendor == Vendor::amd ? path.ends_with("/dev/kfd") : path.find("/dev/nvidia") != std::string::npos;
}

}  // namespace

bool holds_device(int pid, Vendor vendor) {
  const Path folder = Path{"/proc"} / std::to_string(pid) / "fd";
  const auto descriptors = list_folder(folder);
  return descriptors && std::ranges::any_of(*descriptors, [&](const std::string& descriptor) {
           const auto target = read_link(folder / descriptor);
           return target && is_device(*target, vendor);
         });
}

std::optional<std::uint64_t> newest_drm_client(const Path& fdinfo) {
  std::optional<std::uint64_t> newest;
  const auto descriptors = list_folder(fdinfo);
  if (!descriptors) return newest;
  for (const auto& descriptor : *descriptors) {
    const auto text = read_attribute(fdinfo / descriptor);
    if (const auto id = text ? find_value(*text, "drm-client-id", ':') : std::nullopt)
      newest = std::max(newest, parse_integer<std::uint64_t>(*id));
  }
  return newest;
}

void DeviceHolders::note_teardown(Time now, std::span<const GpuProcess> listed) {
  std::set<int> pids;
  // Where queues are shown, the dead need no allowance. Some kernels leave a dead process its queues, but
  // only until the teardown that its successor's open of /dev/kfd waits for.
  for (const GpuProcess& process : listed)
    if (!process.has_queue.has_value()) pids.insert(process.driver_pid);
  for (auto& [id, seen] : seen_) {
    if (seen.last == now) {
      std::erase_if(seen.arrivals, [&](int pid) { return !pids.contains(pid); });
      if (seen.arrivals.empty())
        std::ranges::set_difference(pids, listed_, std::inserter(seen.arrivals, seen.arrivals.end()));
    } else if (!seen.arrivals.empty() && std::ranges::includes(pids, seen.arrivals)) {
      teardown_is_slow_ = true;
    }
  }
  listed_ = std::move(pids);
}

std::vector<int> DeviceHolders::look(Time now) {
  std::vector<int> pids;
  std::set<std::uint64_t> clients;
  for (const auto& id : own_.list()) {
    const Path process = Path{"/proc"} / std::to_string(id.pid);
    if (!holds_device(id.pid, vendor_)) continue;
    // A forked worker, such as a data loader's, only inherits its parent's descriptors and their client
    // ids. Each would otherwise excuse one intruder. Parents come first in the list.
    const auto client = vendor_ == Vendor::amd ? newest_drm_client(process / "fdinfo") : std::nullopt;
    if (client && !clients.insert(*client).second) continue;
    seen_.try_emplace(id, Seen{now, now}).first->second.last = now;
    pids.push_back(id.pid);
  }
  std::erase_if(seen_, [&](const auto& holder) { return now - holder.second.last > longest_handover; });
  return pids;
}

void DeviceHolders::count(Time now, ProcessesListed& listed) {
  note_teardown(now, listed.processes);
  int present = 0;
  int ended = 0;
  bool newcomer = false;
  for (const auto& [id, seen] : seen_) {
    newcomer = newcomer || now - seen.first <= longest_handover;
    if (seen.last == now) {
      ++present;
    } else {
      // Where one was so brief, another may have lived and died between two lists.
      ended += seen.last - seen.first < brief_life ? 2 : 1;
    }
  }
  listed.own_device_holders = present;
  if (teardown_is_slow_) listed.own_ended_holders = newcomer ? ended : 0;
}

}  // namespace gputare
