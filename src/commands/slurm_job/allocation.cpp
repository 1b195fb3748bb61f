#include "commands/slurm_job/allocation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/os/child_process.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/process/squeue.hpp"

namespace gputare {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t most_nodes = std::size_t{1} << 17U;

// Expands "01-03,07", and keeps the leading zeros.
std::optional<Names> expand_ranges(std::string_view ranges) {
  Names numbers;
  for (const auto range : split(ranges, ',')) {
    const auto ends = split(range, '-');
    const auto first = parse_integer<unsigned>(ends.front());
    const auto last = parse_integer<unsigned>(ends.back());
    if (ends.size() > 2 || !first || !last || *last < *first) return std::nullopt;
    if (numbers.size() + (*last - *first) >= most_nodes) return std::nullopt;
    for (std::size_t number = *first; number <= *last; ++number)
      numbers.push_back(fmt::format("{:0{}}", number, ends.front().size()));
  }
  return numbers;
}

// Takes one name off the front of the list. It may have several brackets: "rack[1-2]n[1-8]".
std::optional<Names> expand_first(std::string_view& list) {
  Names names{""};
  while (true) {
    const auto plain = list.substr(0, list.find_first_of("[,"));
    for (auto& name : names) name += plain;
    list.remove_prefix(plain.size());
    if (!list.starts_with('[')) return names;
    const auto close = list.find(']');
    const auto numbers =
        close == std::string_view::npos ? std::nullopt : expand_ranges(list.substr(1, close - 1));
    if (!numbers || names.size() * numbers->size() > most_nodes) return std::nullopt;
    list.remove_prefix(close + 1);
    for (const auto& start : std::exchange(names, {}))
      for (const auto& number : *numbers) names.push_back(start + number);
  }
}

struct Component {
  std::string job_id;
  std::optional<int> offset;
  std::string hostlist;
  std::vector<std::string> nodes;
};

Result<std::string> wanted_job(const Options& options) {
  const auto number = [](const char* name) {
    return parse_integer<int>(environment_variable(name).value_or("")).value_or(0);
  };
  // A shell from srun --pty is one task, whatever the step's size.
  if (number("SLURM_PROCID") > 0 ||
      (number("SLURM_STEP_NUM_TASKS") > 1 && !environment_variable("SLURM_PTY_PORT")))
    return fail("--slurm covers the whole job, but srun has started gputare in several tasks",
                "put gputare first, as in: gputare run --slurm -- srun ./train; or leave --slurm out");
  if (options.slurm_job) return *options.slurm_job;
  if (auto id = environment_variable("SLURM_JOB_ID"); id && !id->empty()) return *id;
  return fail("--slurm needs a Slurm job, and SLURM_JOB_ID is not set",
              "run it in a batch script or under salloc, or name a running job with --slurm-job ID");
}

/// Returns what `program` printed about job `id`, which is nothing if Slurm does not know the job.
Result<std::string> output_of(const SystemResult<ProgramResult>& done, std::string_view program,
                              const std::string& id, Seconds limit) {
  if (done && done->exited_with(0)) return done->output;
  if (done && done->output.find("Invalid job id") != std::string::npos) return "";
  const auto why = !done               ? done.error().text()
                   : done->wait_status ? std::string{split(trim(done->output), '\n').back()}
                                       : fmt::format("{} has not answered after {}", program, to_text(limit));
  return fail(fmt::format("cannot ask Slurm about job {}: {}", id, why),
              "check that squeue works here; if Slurm is only slow, raise --slurm-timeout");
}

Result<std::string> ask_scontrol(std::vector<std::string> words, const std::string& id, Seconds limit) {
  words.insert(words.begin(), "scontrol");
  return output_of(run_slurm_program(std::move(words), limit, SlurmCluster::users_choice), "scontrol", id,
                   limit);
}

// An array's number also lists its other tasks, and a heterogeneous job's lists all of its components.
Result<std::vector<Component>> parse_components(const std::string& id, std::string_view queue) {
  std::vector<Component> components;
  for (const auto line : split(queue, '\n')) {
    const auto fields = split(line, '|');
    if (fields.size() != 4) continue;
    const auto name = split(fields[1], '+');
    if (fields[0] != id && fields[1] != id && (name.size() != 2 || name[0] != id)) continue;
    if (fields[2] != "RUNNING")
      return fail(fmt::format("Slurm job {} is {}, not running", id, lower_case(fields[2])),
                  "choose a running job from squeue --me");
    auto nodes = expand_hostlist(fields[3]);
    if (!nodes || nodes->empty())
      return fail(fmt::format("squeue gives '{}' as the nodes of job {}", fields[3], id));
    const auto offset = name.size() == 2 ? parse_integer<int>(name[1]) : std::nullopt;
    components.push_back(
        {std::string{offset ? name[0] : fields[0]}, offset, std::string{fields[3]}, std::move(*nodes)});
  }
  if (components.empty())
    return fail(fmt::format("Slurm knows no job {}", id), "choose a running job from squeue --me");
  return components;
}

// "gpu:a100:2(IDX:0,3),nic:1(IDX:0)" gives "gpu:a100:2".
std::string gpus_among(std::string_view resources) {
  std::vector<std::string> gpus;
  for (auto resource : split(resources, ')')) {
    resource = resource.substr(0, resource.find('('));
    resource = resource.substr(resource.rfind(',') + 1);
    if (resource.starts_with("gpu:") && !resource.ends_with(":0")) gpus.emplace_back(resource);
  }
  return join(gpus, ",");
}

// The rows read "Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0-1)".
std::map<std::string, std::string> gpus_by_node(std::string_view details) {
  std::map<std::string, std::string> gpus;
  for (const auto line : split(details, '\n')) {
    const auto words = split(trim(line), ' ');
    const auto gres =
        std::ranges::find_if(words, [](std::string_view word) { return word.starts_with("GRES="); });
    if (!words[0].starts_with("Nodes=") || gres == words.end()) continue;
    const auto value = [](std::string_view word) { return word.substr(word.find('=') + 1); };
    for (const auto& node : expand_hostlist(value(words[0])).value_or(std::vector<std::string>{}))
      gpus[node] = gpus_among(value(*gres));
  }
  return gpus;
}

// Where Slurm does not hand out GPUs, a job has all the GPUs of its nodes. Where Slurm does, a job that was
// given none must leave them to other jobs.
Result<> check_has_gpus_of_its_own(const Allocation& job, const Options& options) {
  const NodeGroup& group = job.groups.front();
  if (!group.gres.empty() || options.gpus) return {};
  const auto node = ask_scontrol({"show", "node", group.nodes.front()}, job.job_id, options.slurm_timeout);
  if (!node) return fail(node.error());
  const auto resources = find_value(*node, "   Gres", '=').value_or("");
  if (resources.find("gpu:") == std::string_view::npos) return {};
  return fail(fmt::format("Slurm has given job {} no GPU", job.job_id),
              "ask for some with --gres or --gpus-per-node");
}

void leave_out(NodeGroup& group, const auto& is_unwanted) {
  std::ranges::copy_if(group.nodes, std::back_inserter(group.others), is_unwanted);
  std::erase_if(group.nodes, is_unwanted);
}

}  // namespace

std::optional<Names> expand_hostlist(std::string_view list) {
  Names all;
  while (!list.empty()) {
    const auto names = expand_first(list);
    if (!names || names->front().empty() || all.size() + names->size() > most_nodes) return std::nullopt;
    all.insert(all.end(), names->begin(), names->end());
    if (!list.empty()) list.remove_prefix(1);
  }
  return all;
}

Allocation Allocation::narrowed(const std::vector<std::string>& wanted) const {
  const std::set kept(wanted.begin(), wanted.end());
  Allocation part = *this;
  for (auto& group : part.groups)
    leave_out(group, [&](const std::string& node) { return !kept.contains(node); });
  std::erase_if(part.groups, [](const NodeGroup& group) { return group.nodes.empty(); });
  return part;
}

// A step gets all of the job's GPUs on a node only if it asks for their number: what it inherits from
// --gpus-per-task is one task's share, and --overlap shares out a job's --gpus wrongly (seen on 22.05).
Result<Allocation> parse_allocation(const std::string& id, std::string_view queue, std::string_view details) {
  const auto components = parse_components(id, queue);
  if (!components) return fail(components.error());
  auto gpus = gpus_by_node(details);
  const auto& first = components->front();
  Allocation job{.job_id = first.job_id, .hostlist = first.hostlist, .node_count = first.nodes.size()};
  for (const auto& component : *components) {
    for (const auto& node : component.nodes)
      if (!gpus.contains(node))
        return fail(fmt::format("Slurm does not say which GPUs job {} has on {}", id, node),
                    "look at scontrol --details show job " + job.job_id);
    std::set<std::string> seen;
    for (const auto& node : component.nodes) {
      if (!seen.insert(gpus[node]).second) continue;
      auto& group = job.groups.emplace_back(NodeGroup{component.nodes, gpus[node], component.offset});
      leave_out(group, [&](const std::string& other) { return gpus[other] != group.gres; });
    }
  }
  const auto has_no_gpu = [](const NodeGroup& group) { return group.gres.empty(); };
  if (!std::ranges::all_of(job.groups, has_no_gpu)) std::erase_if(job.groups, has_no_gpu);
  return job;
}

Result<Allocation> find_allocation(const Options& options, bool needs_its_own_gpus) {
  const auto id = wanted_job(options);
  if (!id) return fail(id.error());
  for (const std::string_view program : {"srun", "squeue", "scontrol"})
    if (!find_program(program))
      return fail(fmt::format("--slurm needs Slurm's {}, which is not on PATH", program),
                  "add Slurm's folder to PATH, or start gputare outside the container");
  const auto queue =
      output_of(run_squeue(*id, "%A|%i|%T|%N", options.slurm_timeout, SlurmCluster::users_choice), "squeue",
                *id, options.slurm_timeout);
  const auto components = queue.and_then([&](const auto& text) { return parse_components(*id, text); });
  if (!components) return fail(components.error());
  return ask_scontrol({"--details", "show", "job", components->front().job_id}, *id, options.slurm_timeout)
      .and_then([&](const std::string& details) { return parse_allocation(*id, *queue, details); })
      .and_then([&](const Allocation& job) {
        return (needs_its_own_gpus ? check_has_gpus_of_its_own(job, options) : Result<>{}).map([&] {
          return job;
        });
      });
}

std::vector<VariableChange> variables_to_enter(const Allocation& job) {
  const auto present = environment_variable("SLURM_JOB_ID");
  if (present == job.job_id) return {};
  std::vector<VariableChange> ours{{"SLURM_JOB_ID", job.job_id}, {"SLURM_JOBID", job.job_id}};
  if (!job.groups.front().component) {
    for (const char* name : {"SLURM_JOB_NODELIST", "SLURM_NODELIST"}) ours.push_back({name, job.hostlist});
    for (const char* name : {"SLURM_JOB_NUM_NODES", "SLURM_NNODES"})
      ours.push_back({name, std::to_string(job.node_count)});
  }
  if (!present) return ours;
  // The other SLURM variables describe the job that this process is in, so they are unset.
  for (auto& name : steering_variables())
    if (name.starts_with("SLURM") && std::ranges::count(ours, name, &VariableChange::name) == 0)
      ours.push_back({std::move(name)});
  return ours;
}

}  // namespace gputare
