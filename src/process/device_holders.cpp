#include "process/device_holders.hpp"

#include <unistd.h>

#include <algorithm>

#include "process/procfs.hpp"

namespace gputare {
namespace {

constexpr Seconds longest_handover = 3s;

bool is_device(const std::string& path, Vendor vendor) {
  return vendor == Vendor::amd ? path.ends_with("/dev/kfd") : path.find("/dev/nvidia") != std::string::npos;
}

bool holds_device(int pid, Vendor vendor) {
  const Path folder = Path{"/proc"} / std::to_string(pid) / "fd";
  const auto descriptors = list_folder(folder);
  return descriptors && std::ranges::any_of(*descriptors, [&](const std::string& descriptor) {
           const auto target = read_link(folder / descriptor);
           return target && is_device(*target, vendor);
         });
}

}  // namespace

int DeviceHolders::count(Time now) {
  for (const auto& id :
       descendants(lead_pid_, [](const ProcessId& child) { return child.pid != ::getpid(); }))
    if (holds_device(id.pid, vendor_)) seen_.try_emplace(id, Seen{now, now}).first->second.last = now;
  std::erase_if(seen_, [&](const auto& holder) { return now - holder.second.last > longest_handover; });

  int present = 0;
  bool newcomer = false;
  for (const auto& [id, seen] : seen_) {
    present += seen.last == now ? 1 : 0;
    newcomer = newcomer || (seen.last == now && now - seen.first <= longest_handover);
  }
  return newcomer ? static_cast<int>(seen_.size()) : present;
}

}  // namespace gputare
