#include "commands/health/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "base/text.hpp"
#include "node/keeper/survey.hpp"
#include "node/process/slurm_job.hpp"
#include "session/client/choice.hpp"
#include "session/queue/holds.hpp"

namespace gputare::health {
namespace {

void check_gpu_count(const Hello& hello, const CheckOptions& options, Notes& notes) {
  const auto count = std::ssize(hello.gpus);
  if (count == 0 && options.gpu_count != 0) {
    notes.add(HealthState::critical, check_has_gpus(hello).error().what, "see gputare doctor");
  } else if (options.gpu_count && count != *options.gpu_count) {
    notes.add(HealthState::critical, fmt::format("{}, not {}", counted(count, "GPU"), *options.gpu_count),
              "compare lspci with gputare status, and look for GPU errors in dmesg");
  }
}

/// A driver may take a GPU and then fail to start it, and its own list shows nothing of that.
bool is_left_out(const PciAddress& address, const NodeFacts& facts) {
  const Hello& hello = facts.snapshot.hello;
  return facts.sees_whole_node &&
         std::ranges::none_of(hello.drivers, [](const DriverInfo& d) { return d.installed && d.error; }) &&
         std::ranges::all_of(
             hello.gpus, [&](const GpuInfo& gpu) { return gpu.pci_address && *gpu.pci_address != address; });
}

void check_bus(const NodeFacts& facts, const CheckOptions& options, Notes& notes) {
  if (!facts.bus) {
    if (facts.bus.error().code == ENOENT) return notes.add(HealthState::skipped, "sysfs shows no PCI bus");
    return notes.add(HealthState::unknown, "cannot list the PCI bus: " + facts.bus.error().text(),
                     "check --sysfs");
  }
  const bool has_all = options.gpu_count == std::ssize(facts.snapshot.hello.gpus);
  for (const PciDevice& device : *facts.bus) {
    const auto address = parse_pci_address(device.address);
    if (!address || (!device.is_nvidia_gpu() && !device.is_amd_gpu())) continue;
    const auto gpu = fmt::format("the {} GPU at {}", device.is_amd_gpu() ? "AMD" : "NVIDIA", device.address);
    const std::string own_driver = device.is_amd_gpu() ? "amdgpu" : "nvidia";
    if (device.driver == own_driver) {
      if (is_left_out(*address, facts))
        notes.add(HealthState::warning,
                  fmt::format("{} is bound to {}, which does not list it", gpu, own_driver),
                  "dmesg says why it did not start, unless a device cgroup only hides it");
    } else if (!device.driver.empty()) {
      notes.add(HealthState::ok, fmt::format("{} is bound to {}, and is not checked", gpu, device.driver));
    } else if (!device.is_virtual_function) {  // One of those has no driver until a guest takes it.
      notes.add(has_all ? HealthState::warning : HealthState::critical, gpu + " has no driver",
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
    case vbios: return check_vbios(gpu, node.snapshot.gpus, notes);
    case clocks: return check_clocks(gpu, notes);
    case locks: check_holds(gpu, node.holds, notes); return check_locks(gpu, node.locks, notes);
    case processes: return check_processes(gpu, notes);
    case memory: return check_memory(gpu, notes);
  }
}

HealthFinding finding_of(const Unread& unread, std::optional<int> gpu) {
  return {unread.blameless ? HealthState::unknown : HealthState::critical, std::nullopt, gpu, unread.error};
}

void judge_gpus(const NodeFacts& facts, const CheckOptions& options, std::vector<HealthFinding>& findings) {
  for (const GpuSnapshot& gpu : facts.snapshot.gpus) {
    if (gpu.unread) {
      findings.push_back(finding_of(*gpu.unread, gpu.state.info.index));
      continue;
    }
    for (const auto& [check, name] : names(HealthCheck{})) {
      Notes notes{findings, check, gpu.state.info.index};
      if (options.wants(check)) run_check(check, {facts.snapshot.hello, gpu, options}, facts, notes);
    }
  }
}

HealthReport answer_with(const NodeSnapshot& snapshot, const std::vector<HealthFinding>& findings,
                         const CheckOptions& options) {
  return {exit_code_of(worst_of(findings)),
          options.json ? check_json(snapshot, findings) : nagios_text(snapshot, findings, options)};
}

void read_and_judge(const CheckOptions& options, const Deadline& deadline, const Offer& offer) {
  NodeFacts facts;
  const auto begin = [&](std::string_view step) {
    auto findings = judge_node(facts, options);
    const auto milder = std::ranges::find_if(
        findings, [](const HealthFinding& f) { return f.state <= HealthState::unknown; });
    findings.insert(milder, {.state = HealthState::unknown,
                             .text = {fmt::format("no answer in time from {}", step), "raise --timeout"}});
    offer(answer_with(facts.snapshot, findings, options));
  };

  begin("the drivers");
  facts.snapshot = read_node(options, deadline, [&](const Hello& hello, const GpuSnapshot& gpu) {
    return is_occupied({hello, gpu, options});
  });
  begin("the PCI bus in sysfs");
  facts.sees_whole_node = facts.snapshot.hello.sees_host_pids && !own_slurm_step();
  facts.bus = list_pci_devices(options.sysfs);
  if (options.wants(HealthCheck::locks)) {
    begin("the state folder, or Slurm about a job's lock");
    facts.locks = survey_locks(options.state_dir);
    facts.holds = survey_holds(options.state_dir);
    if (const auto listed = list_folder(options.state_dir); !listed && listed.error().code != ENOENT)
      facts.unread_journal = listed.error();
  }
  offer(answer_with(facts.snapshot, judge_node(facts, options), options));
}

}  // namespace

void Notes::add(HealthState state, std::string message, std::string next_step) {
  HealthFinding finding{state, check_, gpu_, {std::move(message), std::move(next_step)}};
  // The readings of one check often fail together.
  const bool is_said = std::ranges::any_of(findings_, [&](const HealthFinding& other) {
    return other.check == check_ && other.gpu == gpu_ && other.text == finding.text;
  });
  if (!is_said) findings_.push_back(std::move(finding));
}

void Notes::add_missing(Missing why, std::string_view what) {
  if (why == Missing::not_supported) return add(HealthState::skipped, "not offered");
  if (why == Missing::asleep) return add(HealthState::skipped, "asleep");
  add(why == Missing::device_lost ? HealthState::critical : HealthState::unknown,
      fmt::format("its {} cannot be read ({})", what, name_of(why)), "see gputare doctor, and dmesg");
}

HealthState worst_of(const std::vector<HealthFinding>& findings) {
  HealthState worst = HealthState::ok;
  for (const HealthFinding& finding : findings) worst = std::max(worst, finding.state);
  return worst;
}

std::vector<HealthFinding> judge_node(const NodeFacts& facts, const CheckOptions& options) {
  const Hello& hello = facts.snapshot.hello;
  std::vector<HealthFinding> findings;
  if (const auto& unread = facts.snapshot.unread) findings.push_back(finding_of(*unread, std::nullopt));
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
        HealthState::unknown,
        fmt::format("cannot read {}: {}", options.state_dir.native(), facts.unread_journal->text()),
        "check --state-dir");
  judge_gpus(facts, options, findings);
  std::ranges::sort(findings, [](const HealthFinding& a, const HealthFinding& b) {
    return std::tie(b.state, a.check, a.gpu, a.text.what) < std::tie(a.state, b.check, b.gpu, b.text.what);
  });
  return findings;
}

HealthReport check_node(const CheckOptions& options, Time start) {
  if (std::ranges::none_of(names(HealthCheck{}),
                           [&](const auto& check) { return options.wants(check.value); }))
    return refuse_check({"--skip-checks leaves nothing to check",
                         "skip fewer, here or in the config file, or name more in --checks"},
                        options.json);
  auto answer = answer_by(start, options, [&](const Deadline& deadline, const Offer& offer) {
    read_and_judge(options, deadline, offer);
  });
  return answer ? std::move(*answer) : refuse_check(answer.error(), options.json);
}

HealthReport refuse_check(const Error& error, bool as_json) {
  CheckOptions options;
  options.json = as_json;
  return answer_with({}, {{.state = HealthState::unknown, .text = error}}, options);
}

}  // namespace gputare::health
