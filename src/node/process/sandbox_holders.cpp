#include "node/process/sandbox_holders.hpp"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "node/process/procfs.hpp"

namespace gputare {
namespace {

/// The driver sees the sandbox as the first process of a PID namespace.
constexpr int sandbox_pid = 1;
constexpr std::size_t longest_holder_maps = std::size_t{8} << 20U;
constexpr std::string_view uvm_device = "/dev/nvidia-uvm";

std::vector<std::string> open_files_of(const Path& process) {
  std::vector<std::string> files;
  for (const auto& descriptor : list_folder(process / "fd").value_or(std::vector<std::string>{}))
    if (auto target = read_link(process / "fd" / descriptor)) files.push_back(std::move(*target));
  return files;
}

// These may load CUDA's library too, for its version or for DCGM.
bool is_known_monitor(std::string_view name) {
  return name == "gputare-agent" || name == "gputare-keeper" || name == "nvidia-smi";
}

/// The entry that is the sandbox as a whole, if it can be told from those of processes outside.
auto find_sandbox(std::vector<GpuProcess>& listed) {
  if (std::ranges::count(listed, false, &GpuProcess::pid_is_local) == 1)
    return std::ranges::find(listed, false, &GpuProcess::pid_is_local);
  return std::ranges::find(listed, sandbox_pid, &GpuProcess::driver_pid);
}

}  // namespace

SandboxHolders::SandboxHolders(Path procfs, const GpuInfo& gpu)
    : procfs_(std::move(procfs)),
      device_(gpu.vendor == Vendor::amd ? "/dev/kfd"
              : gpu.minor               ? "/dev/nvidia" + std::to_string(*gpu.minor)
                                        : "/dev/nvidiactl") {}

// A monitor holds the device through NVML alone. CUDA opens it at its start, and maps memory for a context.
bool SandboxHolders::has_a_context(const Path& process, bool uses_cuda) const {
  const std::string maps = read_file(process / "maps", longest_holder_maps).value_or("");
  const auto has = [&](std::string_view name) { return maps.find(name) != std::string::npos; };
  if (uses_cuda) return has(uvm_device) || has(device_ + '\n');
  return !has("/libnvidia-ml.so") || has("/libcuda.so");
}

std::vector<int> SandboxHolders::find_holders() {
  std::set<ProcessId> holders;
  for (const ProcessStat& stat : read_all_stats(procfs_)) {
    if (is_known_monitor(stat.name)) continue;
    const Path process = procfs_ / std::to_string(stat.id.pid);
    const auto files = open_files_of(process);
    const auto holds = [&](std::string_view device) {
      return std::ranges::any_of(files, [&](const std::string& file) { return file.ends_with(device); });
    };
    if (holds(device_) && (confirmed_.contains(stat.id) || has_a_context(process, holds(uvm_device))))
      holders.insert(stat.id);
  }
  confirmed_ = std::move(holders);
  std::vector<int> pids;
  pids.reserve(confirmed_.size());
  for (const ProcessId& id : confirmed_) pids.push_back(id.pid);
  return pids;
}

void SandboxHolders::tell_apart(std::vector<GpuProcess>& listed) {
  // Many hold the device open without using it, so it takes the driver's word that some process does.
  auto holders = listed.empty() ? std::vector<int>{} : find_holders();
  for (GpuProcess& process : listed)
    if (process.driver_pid != sandbox_pid && std::erase(holders, process.driver_pid) > 0)
      process.pid_is_local = true;

  const auto sandbox = find_sandbox(listed);
  if (sandbox == listed.end()) return stand_ins_.clear();
  // The driver goes on listing the sandbox while it tears down the last process's context.
  const bool is_the_same_entry = std::exchange(entry_pid_, sandbox->driver_pid) == sandbox->driver_pid;
  if (!holders.empty() || !is_the_same_entry) stand_ins_ = std::move(holders);
  if (stand_ins_.empty()) return;

  GpuProcess stand_in = std::move(*sandbox);
  listed.erase(sandbox);
  stand_in.pid_is_local = true;
  if (stand_ins_.size() > 1) stand_in.memory = Missing::not_supported;
  for (const int pid : stand_ins_) listed.emplace_back(stand_in).driver_pid = pid;
}

}  // namespace gputare
