#include "node/process/slurm_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/process/cgroup.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

bool is_number(std::string_view text) { return parse_integer<std::uint64_t>(text).has_value(); }

// Anybody can give their own process slurmstepd's title, so only root's processes count.
std::optional<SlurmStep> as_stepd(const Path& procfs, const ProcessStat& process) {
  if (!process.name.starts_with("slurmstepd") || read_uid(procfs, process.id.pid) != 0U) return std::nullopt;
  auto step = parse_stepd_title(read_command(procfs, process.id.pid));
  if (step) step->start_ticks = process.id.start_ticks;
  return step;
}

/// The part of a process's ancestry that lies within its step.
struct StepLine {
  /// The process comes first and its task last, unless the process has been orphaned.
  std::vector<ProcessId> members;
  std::optional<SlurmStep> stepd;
};

StepLine trace_step(const Path& procfs, int pid, const std::optional<SlurmStep>& by_cgroup) {
  StepLine line;
  for (const ProcessStat& process : read_lineage(procfs, pid)) {
    line.stepd = as_stepd(procfs, process);
    if (line.stepd) break;
    if (by_cgroup && !line.members.empty()) {
      const auto theirs = read_membership(procfs, process.id.pid).slurm;
      if (!theirs || theirs->job != by_cgroup->job || theirs->step != by_cgroup->step) break;
    }
    line.members.push_back(process.id);
  }
  if (line.members.empty()) line.members.push_back({.pid = pid});
  return line;
}

// An orphan keeps its cgroup, and its slurmstepd is elsewhere in the same one.
std::optional<SlurmStep> search_for_stepd(const Path& procfs, const SlurmStep& by_cgroup) {
  for (const ProcessStat& process : read_all_stats(procfs)) {
    auto stepd = as_stepd(procfs, process);
    const auto theirs = stepd ? read_membership(procfs, process.id.pid).slurm : std::nullopt;
    if (theirs && theirs->shares_step_with(by_cgroup)) return stepd;
  }
  return std::nullopt;
}

/// A job's variables, in an environment that has been checked to be that job's.
class JobEnvironment {
 public:
  static std::optional<JobEnvironment> of(const Path& procfs, int pid, const SlurmStep& step) {
    JobEnvironment found{Environment{procfs, pid}};
    const auto id = found.variables_.get("SLURM_JOB_ID");
    if (!id) return std::nullopt;
    found.het_offset_ = found.find_component(step.job);
    if (found.het_offset_ || step.job == *id) return found;
    const auto sluid = found.variables_.get("SLURM_JOB_SLUID");
    const bool may_be_it =
        !is_number(step.job) && is_number(*id) && (!sluid || !step.sluid || sluid == step.sluid);
    return may_be_it ? std::optional{std::move(found)} : std::nullopt;
  }

  [[nodiscard]] JobDetails details() const {
    return {.number = get("SLURM_JOB_ID"),
            .name = get("SLURM_JOB_NAME"),
            .user = get("SLURM_JOB_USER"),
            .account = get("SLURM_JOB_ACCOUNT"),
            .partition = get("SLURM_JOB_PARTITION"),
            .qos = get("SLURM_JOB_QOS"),
            .node_count = parse_integer<int>(get("SLURM_JOB_NUM_NODES").value_or("")),
            .array_job = get("SLURM_ARRAY_JOB_ID"),
            .array_task = get("SLURM_ARRAY_TASK_ID"),
            .het_job = het_offset_ ? of_component("SLURM_JOB_ID", 0) : std::nullopt,
            .het_offset = het_offset_};
  }

 private:
  explicit JobEnvironment(Environment variables) : variables_(std::move(variables)) {}

  [[nodiscard]] std::optional<std::string> of_component(std::string_view name, int offset) const {
    auto value = variables_.get(fmt::format("{}_HET_GROUP_{}", name, offset));
    return value ? value : variables_.get(fmt::format("{}_PACK_GROUP_{}", name, offset));
  }

  // Every task of a heterogeneous job has the leader's SLURM_JOB_ID.
  [[nodiscard]] std::optional<int> find_component(const std::string& job) const {
    for (int offset = 0; const auto id = of_component("SLURM_JOB_ID", offset); ++offset)
      if (*id == job) return offset;
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> get(std::string_view name) const {
    auto value = het_offset_ ? of_component(name, *het_offset_) : std::nullopt;
    return value ? value : variables_.get(name);
  }

  Environment variables_;
  std::optional<int> het_offset_;
};

}  // namespace

std::optional<SlurmStep> parse_stepd_title(std::string_view title) {
  constexpr std::string_view opening = "slurmstepd: [";
  if (!title.starts_with(opening)) return std::nullopt;
  title.remove_prefix(opening.size());
  const auto id = title.substr(0, title.find_first_of("] :"));
  const auto dot = id.find('.');
  if (!is_number(id.substr(0, dot))) return std::nullopt;
  SlurmStep found{.job = std::string{id.substr(0, dot)}};
  if (dot == std::string_view::npos) return found;
  const auto parts = split(id.substr(dot + 1), '+');
  found.step = parts.front();
  if (parts.size() > 1) found.component = parse_integer<int>(parts[1]);
  return found;
}

std::optional<SlurmStep> slurm_step_of(const Path& procfs, int pid) {
  const auto by_cgroup = read_membership(procfs, pid).slurm;
  auto line = trace_step(procfs, pid, by_cgroup);
  if (!by_cgroup && !line.stepd) return std::nullopt;
  if (!line.stepd) line.stepd = search_for_stepd(procfs, *by_cgroup);

  SlurmStep step = by_cgroup ? *by_cgroup : *line.stepd;
  step.start_ticks = line.members.back().start_ticks;
  if (line.stepd && (!is_number(step.job) || step.job == line.stepd->job)) {
    step.job = line.stepd->job;
    step.start_ticks = line.stepd->start_ticks;
    if (!step.step) step.step = line.stepd->step;
    if (!step.component) step.component = line.stepd->component;
  }

  for (const ProcessId& member : std::views::reverse(line.members))
    if (!step.task)
      step.task = parse_integer<int>(Environment{procfs, member.pid}.get("SLURM_PROCID").value_or(""));
  return step;
}

std::optional<SlurmStep> own_slurm_step() {
  const auto pid = parse_integer<int>(read_link("/proc/self").value_or(""));
  return pid ? slurm_step_of("/proc", *pid) : std::nullopt;
}

JobDetails read_job_details(const Path& procfs, int pid, const SlurmStep& step) {
  const Membership membership = read_membership(procfs, pid);
  const auto members = trace_step(procfs, pid, membership.slurm).members;
  JobDetails details;
  // The task's environment comes first, because Slurm made it, while its children may have changed or
  // overwritten theirs.
  for (const ProcessId& member : std::views::reverse(members)) {
    if (const auto environment = JobEnvironment::of(procfs, member.pid, step)) {
      details = environment->details();
      break;
    }
  }
  if (is_number(step.job)) details.number.reset();
  // A collector's container seldom has the cluster's users, and then the name in the job's environment is
  // better than a uid.
  if (const auto uid = membership.job_uid ? membership.job_uid : read_uid(procfs, members.back().pid))
    if (auto user = user_name(*uid); !details.user || !is_number(user)) details.user = std::move(user);
  return details;
}

}  // namespace gputare
