#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "base/text.hpp"
#include "commands/health/checks.hpp"
#include "session/client/choice.hpp"

namespace gputare::health {
namespace {

void check_gpu_count(const Hello& hello, const CheckOptions& options, Notes& notes) {
  const auto count = std::ssize(hello.gpus);
  if (count == 0 && options.gpu_count != 0) {
    notes.add(State::critical, check_has_gpus(hello).error().what, "see gputare doctor");
  } else if (options.gpu_count && count != *options.gpu_count) {
    notes.add(State::critical, fmt::format("{}, not {}", counted(count, "GPU"), *options.gpu_count),
              "compare lspci with gputare status, and look for GPU errors in dmesg");
  }
}

/// A driver may take a GPU and then fail to start it, and its own list shows nothing of that.
bool is_left_out(const PciAddress& address, const NodeFacts& facts) {
  const Hello& hello = facts.examination.hello;
  return facts.sees_whole_node &&
         std::ranges::none_of(hello.drivers, [](const DriverInfo& d) { return d.installed && d.error; }) &&
         std::ranges::all_of(
             hello.gpus, [&](const GpuInfo& gpu) { return gpu.pci_address && *gpu.pci_address != address; });
}

void check_bus(const NodeFacts& facts, const CheckOptions& options, Notes& notes) {
  if (!facts.bus) {
    if (facts.bus.error().code == ENOENT) return notes.add(State::skipped, "sysfs shows no PCI bus");
    return notes.add(State::unknown, "cannot list the PCI bus: " + facts.bus.error().text(), "check --sysfs");
  }
  const bool has_all = options.gpu_count == std::ssize(facts.examination.hello.gpus);
  for (const PciDevice& device : *facts.bus) {
    const auto address = parse_pci_address(device.address);
    if (!address || (!device.is_nvidia_gpu() && !device.is_amd_gpu())) continue;
    const auto gpu = fmt::format("the {} GPU at {}", device.is_amd_gpu() ? "AMD" : "NVIDIA", device.address);
    const std::string own_driver = device.is_amd_gpu() ? "amdgpu" : "nvidia";
    if (device.driver == own_driver) {
      if (is_left_out(*address, facts))
        notes.add(State::warning, fmt::format("{} is bound to {}, which does not list it", gpu, own_driver),
                  "dmesg says why it did not start, unless a device cgroup only hides it");
    } else if (!device.driver.empty()) {
      notes.add(State::ok, fmt::format("{} is bound to {}, and is not checked", gpu, device.driver));
    } else if (!device.is_virtual_function) {  // One of those has no driver until a guest takes it.
      notes.add(has_all ? State::warning : State::critical, gpu + " has no driver",
                fmt::format("load it with modprobe {}; dmesg says why it did not take this GPU", own_driver));
    }
  }
}

void run_check(HealthCheck check, const GpuFacts& gpu, const NodeFacts& node, Notes& notes) {
  using enum HealthCheck;
  switch (check) {
    case count:
    case bus: return;
    case recovery: return check_recovery(gpu, notes);
    case uncorrected_errors: return check_uncorrected_errors(gpu, notes);
    case corrected_errors: return check_corrected_errors(gpu, notes);
    case remap_failed: return check_remap_failed(gpu, notes);
    case remap_pending: return check_remap_pending(gpu, notes);
    case retired_pages: return check_retired_pages(gpu, notes);
    case temperature: return check_temperature(gpu, notes);
    case pcie: return check_pcie(gpu, notes);
    case vbios: return check_vbios(gpu, node.examination.gpus, notes);
    case clocks: return check_clocks(gpu, notes);
    case locks: check_holds(gpu, node.holds, notes); return check_locks(gpu, node.locks, notes);
    case processes: return check_processes(gpu, notes);
    case memory: return check_memory(gpu, notes);
  }
}

Finding finding_of(const Unread& unread, std::optional<int> gpu) {
  return {unread.blameless ? State::unknown : State::critical, std::nullopt, gpu, unread.error};
}

void judge_gpus(const NodeFacts& facts, const CheckOptions& options, std::vector<Finding>& findings) {
  for (const ExaminedGpu& gpu : facts.examination.gpus) {
    if (gpu.unread) {
      findings.push_back(finding_of(*gpu.unread, gpu.state.info.index));
      continue;
    }
    for (const auto& [check, name] : names(HealthCheck{})) {
      Notes notes{findings, check, gpu.state.info.index};
      if (options.wants(check)) run_check(check, {facts.examination.hello, gpu, options}, facts, notes);
    }
  }
}

}  // namespace

std::vector<Finding> judge_node(const NodeFacts& facts, const CheckOptions& options) {
  const Hello& hello = facts.examination.hello;
  std::vector<Finding> findings;
  if (const auto& unread = facts.examination.unread) findings.push_back(finding_of(*unread, std::nullopt));
  for (const DriverInfo& driver : hello.drivers)
    if (driver.installed && driver.error) findings.push_back(finding_of({*driver.error}, std::nullopt));

  if (!hello.drivers.empty()) {
    // A broken driver has already said why there is no GPU.
    const bool counts = options.wants(HealthCheck::count) && (findings.empty() || options.gpu_count);
    if (Notes notes{findings, HealthCheck::count, std::nullopt}; counts)
      check_gpu_count(hello, options, notes);
    if (hello.gpus.empty() && findings.empty() && options.gpu_count != 0)
      findings.push_back(
          finding_of({{"there is no GPU to check", "see gputare doctor"}, true}, std::nullopt));
    if (Notes notes{findings, HealthCheck::bus, std::nullopt}; options.wants(HealthCheck::bus))
      check_bus(facts, options, notes);
  }
  if (facts.unread_journal)
    Notes{findings, HealthCheck::locks, std::nullopt}.add(
        State::unknown,
        fmt::format("cannot read {}: {}", options.state_dir.native(), facts.unread_journal->text()),
        "check --state-dir");
  judge_gpus(facts, options, findings);
  std::ranges::sort(findings, [](const Finding& a, const Finding& b) {
    return std::tie(b.state, a.check, a.gpu, a.text.what) < std::tie(a.state, b.check, b.gpu, b.text.what);
  });
  return findings;
}

}  // namespace gputare::health
