#include "judge/ownership/ownership.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "base/secrets.hpp"
#include "base/text.hpp"

namespace gputare {
namespace {

/// The kernel cuts a process's name to this length.
constexpr std::size_t longest_kernel_name = 15;

bool name_matches(const std::string& glob, const std::string& name) {
  if (::fnmatch(glob.c_str(), name.c_str(), 0) == 0) return true;
  return name.size() == longest_kernel_name && glob.starts_with(name);
}

bool container_matches(const std::string& pattern, const Container& container) {
  const auto fits = [&](const std::optional<std::string>& name) {
    return name && ::fnmatch(pattern.c_str(), name->c_str(), 0) == 0;
  };
  return goes_by(container, pattern) || fits(container.name) || container.pod_uid == pattern ||
         fits(container.pod) ||
         (container.pod && fits(container.pod_namespace.value_or("") + "/" + *container.pod));
}

// A process that ends while /proc is read may leave a name without an owner, which does not make it foreign.
bool may_belong_to(const std::string& user, const ProcessFacts& facts) {
  if (!facts.uid) return true;
  if (const auto uid = parse_integer<unsigned>(user)) return facts.uid == uid;
  return ::fnmatch(user.c_str(), facts.user.value_or("").c_str(), 0) == 0;
}

bool matches(const ProcessPattern& pattern, const GpuProcess& process) {
  if (process.anonymous) return false;
  if (pattern.pid == process.driver_pid) return true;
  if (!process.facts) return false;
  const auto is = [&](int pid, const std::string& name) {
    return pattern.pid == pid || (pattern.name_glob && name_matches(*pattern.name_glob, name));
  };
  const ProcessFacts& facts = *process.facts;
  if (pattern.user && !may_belong_to(*pattern.user, facts)) return false;
  if (pattern.container) return facts.container && container_matches(*pattern.container, *facts.container);
  return is(facts.id.pid, facts.name) || is(facts.id.pid, program_name(facts.command)) ||
         std::ranges::any_of(facts.ancestors, [&](const Ancestor& up) { return is(up.id.pid, up.name); });
}

bool carries_run_id(const ProcessFacts& facts, const std::string& run_id) {
  if (run_id.empty()) return false;
  return facts.run_id == run_id ||
         std::ranges::any_of(facts.ancestors, [&](const Ancestor& up) { return up.run_id == run_id; });
}

// A shell that starts a background job and then execs gputare leaves that job a child of the supervisor, but
// one that is older than CMD.
bool descends_from_command(const ProcessFacts& facts, const RunIdentity& run) {
  if (!run.command || !run.on_supervisor_node) return false;
  ProcessId child = facts.id;
  for (const Ancestor& parent : facts.ancestors) {
    if (child == *run.command) return true;
    if (parent.id == run.supervisor) return child > *run.command;
    child = parent.id;
  }
  return child == *run.command;
}

// Sharing a step is not enough: a batch script or a shell is one task, with all that its user starts there.
bool is_sibling_task(const SlurmStep& theirs, const RunIdentity& run) {
  const auto& ours = run.supervisor_step;
  return ours && theirs.shares_step_with(*ours) && ours->task && theirs.task && ours->task != theirs.task;
}

bool is_later_step(const SlurmStep& theirs, const RunIdentity& run) {
  const bool our_job = (run.job_id && theirs.is_in_job(*run.job_id)) ||
                       (run.supervisor_step && theirs.shares_job_with(*run.supervisor_step));
  // Only srun's steps have numbers. The others are as old as the job, however young a process in them.
  const bool by_srun = theirs.step && parse_integer<unsigned>(*theirs.step);
  const bool own_step = run.supervisor_step && theirs.shares_step_with(*run.supervisor_step);
  return our_job && by_srun && !own_step && run.began_before(theirs.start_ticks);
}

bool is_of_the_run(const ProcessFacts& facts, const RunIdentity& run) {
  return carries_run_id(facts, run.run_id) || descends_from_command(facts, run) ||
         (facts.slurm && (is_sibling_task(*facts.slurm, run) || is_later_step(*facts.slurm, run)));
}

// An MPS server does no work of its own. If it holds much memory, that is for clients that the driver does
// not list.
bool is_bare_mps_server(const GpuProcess& process) {
  constexpr Bytes most_memory = mebibytes(128);
  return process.facts && program_name(process.facts->command) == "nvidia-cuda-mps-server" &&
         process.memory && *process.memory <= most_memory;
}

// A browser is of type C+G, and so is a simulator or a renderer on a server. With no desktop for it to be
// part of, such a process must be shown to be idle.
bool is_part_of_a_desktop(const GpuProcess& process, const Policy& policy, bool beside_desktop) {
  if (!process.graphics) return false;
  if (!beside_desktop) return process.busy && *process.busy <= policy.gate.max_busy;
  return !process.busy || *process.busy < policy.thresholds.busy;
}

}  // namespace

RunIdentity identity_on(const std::string& node, const RunStarted& run) {
  return {.run_id = run.run_id,
          .supervisor = run.supervisor,
          .on_supervisor_node = run.supervisor_node.value_or(node) == node,
          .supervisor_step = run.supervisor_step,
          .job_id = run.job_id,
          .callers = run.callers};
}

void note_command_start(RunIdentity& run, ProcessId command, Seconds at) {
  run.command = command;
  // Under `gputare start`, CMD's stand-in is older than the run.
  const bool own_start_tells = run.on_supervisor_node && command > run.supervisor && command.start_ticks > 0;
  run.start_ticks = own_start_tells ? command.start_ticks
                                    : static_cast<std::uint64_t>(std::clamp(at / start_tick, 0.0, 0x1p62));
}

bool joined_our_task(const ProcessFacts& facts, const RunIdentity& run) {
  return facts.slurm && run.supervisor_step && facts.slurm->shares_step_with(*run.supervisor_step) &&
         run.began_before(facts.id.start_ticks);
}

bool is_a_caller(const GpuProcess& process, const RunIdentity& run) {
  return run.on_supervisor_node && process.facts && std::ranges::count(run.callers, process.facts->id) > 0;
}

bool is_init_process(const GpuProcess& process) {
  if (!process.facts) return process.driver_pid == 1;
  return process.facts->id.pid == 1 || process.facts->name == "systemd";
}

std::string pattern_for(const ProcessFacts& facts) {
  const auto is_plain = [](const std::string& name) {
    return !name.empty() && name.find_first_of("*?[\\") == std::string::npos;
  };
  std::array word{"pid:" + std::to_string(facts.id.pid)};
  if (facts.container && is_plain(facts.container->pod.value_or(short_name(*facts.container))))
    word[0] = "container:" + facts.container->pod.value_or(short_name(*facts.container));
  return shell_words(word);
}

bool matches_any(std::span<const ProcessPattern> patterns, const GpuProcess& process) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, process); });
}

std::string advice_on_anonymous(const GpuInfo& gpu) {
  return fmt::format(
      "gputare who {} names it; if it is part of the benchmark, share its PID namespace ({})",
      gpu.engine == ContainerEngine::kubernetes ? "in this node's gputare pod (kubectl exec)" : "on the host",
      words_of(gpu.engine).shared_pids);
}

bool has_desktop(bool display_active, std::span<const GpuProcess> processes) {
  return display_active || std::ranges::any_of(processes, [](const GpuProcess& process) {
           return process.graphics && !process.compute;
         });
}

bool is_ours_by_name_alone(const GpuProcess& process, const Policy& policy, const RunIdentity& run) {
  bool is_named = false;
  for (const ProcessPattern& pattern : policy.own) {
    if (!matches(pattern, process)) continue;
    if (!pattern.name_glob) return false;
    is_named = true;
  }
  return is_named && process.facts && !is_of_the_run(*process.facts, run);
}

Owner owner_of(const GpuProcess& process, const Policy& policy, const RunIdentity* run, bool beside_desktop) {
  if (run != nullptr && process.facts && is_of_the_run(*process.facts, *run)) return Owner::ours;
  if (matches_any(policy.own, process)) return Owner::ours;
  if (process.harmless || matches_any(policy.ignore, process) || is_bare_mps_server(process))
    return Owner::ignored;
  if (is_part_of_a_desktop(process, policy, beside_desktop)) return Owner::desktop;
  if (run != nullptr && is_a_caller(process, *run)) return Owner::ours;
  return process.facts ? Owner::foreign : Owner::unknown;
}

}  // namespace gputare
