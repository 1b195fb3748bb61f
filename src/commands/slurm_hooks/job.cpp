#include "commands/slurm_hooks/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gputare::hooks {
namespace {

std::string variable(const char* name) { return environment_variable(name).value_or(""); }

std::vector<GpuEntry> entries_of(const char* name) {
  std::vector<GpuEntry> entries;
  const std::string list = variable(name);
  if (trim(list).empty()) return entries;
  for (const auto piece : split(list, ','))
    entries.push_back({std::string{trim(piece)}, parse_integer<unsigned>(trim(piece))});
  return entries;
}

JobDetails read_details() {
  const auto given = [](const char* name) {
    return variable(name).empty() ? std::nullopt : environment_variable(name);
  };
  return {.name = given("SLURM_JOB_NAME"),
          .user = given("SLURM_JOB_USER"),
          .account = given("SLURM_JOB_ACCOUNT"),
          .partition = given("SLURM_JOB_PARTITION"),
          .qos = given("SLURM_JOB_QOS"),
          .node_count = parse_integer<int>(variable("SLURM_JOB_NUM_NODES")),
          .array_job = given("SLURM_ARRAY_JOB_ID"),
          .array_task = given("SLURM_ARRAY_TASK_ID")};
}

void read_gpus(Job& job) {
  const auto numbered = entries_of("SLURM_JOB_GPUS");
  job.gpus = numbered;
  job.gpu_variable = "SLURM_JOB_GPUS";
  for (const char* const name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    auto entries = entries_of(name);
    if (entries.empty() || (!numbered.empty() && std::ranges::none_of(entries, &GpuEntry::is_uuid))) continue;
    // Slurm writes both lists in one order.
    if (entries.size() == numbered.size())
      for (std::size_t place = 0; place < entries.size(); ++place)
        if (entries[place].is_uuid()) entries[place].number = numbered[place].number;
    job.gpus = std::move(entries);
    job.gpu_variable = name;
    return;
  }
}

}  // namespace

// "prolog_task" is no sign of a hook: it leaks into the job's own shell.
bool is_called_by_slurm() {
  const auto context = variable("SLURM_SCRIPT_CONTEXT");
  return context.ends_with("_slurmd") || context.ends_with("_slurmctld");
}

Result<Job> read_job(Hook hook) {
  const auto name = name_of(hook);
  const auto context = variable("SLURM_SCRIPT_CONTEXT");
  if (is_called_by_slurm() && context != fmt::format("{}_slurmd", name))
    return fail(fmt::format("Slurm has called the {} as its {}", name, context),
                "in slurm.conf, the prolog belongs in Prolog= and the epilog in Epilog=");
  const auto id = variable("SLURM_JOB_ID");
  if (!parse_integer<std::uint64_t>(id))
    return fail(
        id.empty() ? "SLURM_JOB_ID is not set" : fmt::format("SLURM_JOB_ID is '{}', which is no number", id),
        fmt::format("Slurm sets it; to try by hand: SLURM_JOB_ID=1 SLURM_JOB_GPUS=0 gputare slurm {}", name));
  Job job{.id = id,
          .sluid = environment_variable("SLURM_JOB_SLUID"),
          .leader_id = environment_variable("SLURM_HET_JOB_ID"),
          .uid = parse_integer<unsigned>(variable("SLURM_JOB_UID")),
          .user = variable("SLURM_JOB_USER"),
          .partition = variable("SLURM_JOB_PARTITION"),
          .cluster = variable("SLURM_CLUSTER_NAME"),
          .details = read_details(),
          .is_for_amd = variable("CUDA_VISIBLE_DEVICES").empty() && !variable("ROCR_VISIBLE_DEVICES").empty(),
          .uses_mps = !variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").empty()};
  read_gpus(job);
  return job;
}

}  // namespace gputare::hooks
