#include "ownership/ownership.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <span>
#include <string_view>

namespace gputare {
namespace {

/// The kernel cuts a process's name to this length.
constexpr std::size_t longest_kernel_name = 15;

bool name_matches(const std::string& glob, const std::string& name) {
  if (::fnmatch(glob.c_str(), name.c_str(), 0) == 0) return true;
  return name.size() == longest_kernel_name && glob.starts_with(name);
}

/// "python3" of "/usr/bin/python3 serve.py". A process that renames itself keeps this name.
std::string program_of(std::string_view command) {
  const auto path = command.substr(0, command.find(' '));
  return std::string{path.substr(path.rfind('/') + 1)};
}

bool matches(const ProcessPattern& pattern, const GpuProcess& process) {
  if (pattern.pid == process.driver_pid) return true;
  if (!process.facts) return false;
  const auto is = [&](int pid, const std::string& name) {
    return pattern.pid == pid || (pattern.name_glob && name_matches(*pattern.name_glob, name));
  };
  const ProcessFacts& facts = *process.facts;
  return is(facts.id.pid, facts.name) || is(facts.id.pid, program_of(facts.command)) ||
         std::ranges::any_of(facts.ancestors, [&](const Ancestor& up) { return is(up.id.pid, up.name); });
}

bool matches_any(std::span<const ProcessPattern> patterns, const GpuProcess& process) {
  return std::ranges::any_of(patterns, [&](const auto& pattern) { return matches(pattern, process); });
}

bool carries_run_id(const ProcessFacts& facts, const std::string& run_id) {
  if (run_id.empty()) return false;
  return facts.run_id == run_id ||
         std::ranges::any_of(facts.ancestors, [&](const Ancestor& up) { return up.run_id == run_id; });
}

// A shell that starts a background job and then execs gputare leaves that job a child of the lead, but
// one that is older than CMD.
bool descends_from_command(const ProcessFacts& facts, const RunIdentity& run) {
  if (!run.command) return false;
  ProcessId child = facts.id;
  for (const Ancestor& parent : facts.ancestors) {
    if (child == *run.command) return true;
    if (parent.id == run.lead) return child > *run.command;
    child = parent.id;
  }
  return child == *run.command;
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
          .lead = run.lead,
          .on_lead_node = run.lead_node.value_or(node) == node,
          .lead_step = run.lead_step,
          .job_id = run.job_id};
}

bool has_desktop(bool display_active, std::span<const GpuProcess> processes) {
  return display_active || std::ranges::any_of(processes, [](const GpuProcess& process) {
           return process.graphics && !process.compute;
         });
}

Owner owner_of(const GpuProcess& process, const Policy& policy, const RunIdentity* run, bool beside_desktop) {
  if (run != nullptr && process.facts &&
      (carries_run_id(*process.facts, run->run_id) || descends_from_command(*process.facts, *run)))
    return Owner::ours;
  if (matches_any(policy.own, process)) return Owner::ours;
  if (matches_any(policy.ignore, process)) return Owner::ignored;
  if (is_part_of_a_desktop(process, policy, beside_desktop)) return Owner::desktop;
  return process.facts ? Owner::foreign : Owner::unknown;
}

}  // namespace gputare
