#include "output/holders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/table.hpp"

namespace gputare {
namespace {

/// A process on a GPU, with its age, which only the GPU's state can tell.
struct Holder : GpuProcess {
  std::optional<Seconds> age;
};

std::vector<Holder> holders_in(std::span<const GpuState> gpus) {
  std::vector<Holder> all;
  for (const GpuState& gpu : gpus)
    if (gpu.processes)
      for (const GpuProcess& process : *gpu.processes) all.push_back({process, age_of(process, gpu)});
  return all;
}

std::string pid_cell(const Holder& process) {
  return std::to_string(process.facts ? process.facts->id.pid : process.driver_pid);
}

std::string user_cell(const Holder& process) {
  return process.facts ? process.facts->user.value_or("?") : "?";
}

std::string memory_cell(const Holder& process) {
  return process.memory ? to_text(*process.memory) : "unknown";
}

std::string age_cell(const Holder& process) { return process.age ? to_text(*process.age) : "?"; }

std::string type_cell(const Holder& process) {
  if (!process.graphics) return "compute";
  return process.compute ? "both" : "graphics";
}

std::string way_cell(const Holder& process) { return join(ways_onto_gpu(process), ", "); }

std::string job_cell(const Holder& process) {
  if (!process.facts || !process.facts->slurm) return {};
  const auto& step = process.facts->slurm->step;
  return job_id_of(*process.facts).value_or("?") + (step ? "." + *step : "");
}

std::string container_cell(const Holder& process) {
  if (!process.facts || !process.facts->container) return {};
  const Container& container = *process.facts->container;
  return container.pod || container.id.empty() ? label(container) : short_name(container);
}

std::string name_cell(const Holder& process) { return process.facts ? process.facts->name : "?"; }

std::string command_cell(const Holder& process) {
  if (!process.facts) return fmt::format("({})", why_untraced(process));
  const std::string& command = process.facts->command.empty() ? process.facts->name : process.facts->command;
  return process.lookup == Lookup::exited ? "(exiting) " + command : command;
}

struct HolderColumn {
  const char* heading;
  std::string (*cell)(const Holder&);
  bool is_numeric = false;
  bool only_if_used = false;
};

std::vector<HolderColumn> columns_for(std::span<const GpuState> gpus) {
  std::vector<HolderColumn> columns{{"PID", pid_cell, true},
                                    {"USER", user_cell},
                                    {"MEMORY", memory_cell, true},
                                    {"TYPE", type_cell},
                                    {.heading = "AS", .cell = way_cell, .only_if_used = true},
                                    {.heading = "JOB", .cell = job_cell, .only_if_used = true},
                                    {.heading = "CONTAINER", .cell = container_cell, .only_if_used = true},
                                    {"AGE", age_cell, true},
                                    {"NAME", name_cell},
                                    {"COMMAND", command_cell}};
  const auto processes = holders_in(gpus);
  std::erase_if(columns, [&](const HolderColumn& column) {
    return column.only_if_used && std::ranges::all_of(processes, [&](const Holder& process) {
             return column.cell(process).empty();
           });
  });
  return columns;
}

void add_holders(Table& table, std::span<const HolderColumn> columns, const GpuState& gpu) {
  const std::string index = std::to_string(gpu.info.index);
  const std::string address = gpu.info.pci_address ? to_text(*gpu.info.pci_address) : "?";
  const auto say = [&](std::string text) { table.add({index, address, std::move(text)}); };
  if (gpu.info.error) return say("cannot be read: " + gpu.info.error->what);
  if (!gpu.processes)
    return say(fmt::format("its process list cannot be read ({})", name_of(gpu.processes.error())));
  for (const Holder& process : holders_in({&gpu, 1})) {
    std::vector row{index, address};
    for (const HolderColumn& column : columns)
      if (row.emplace_back(column.cell(process)).empty()) row.back() = "-";
    table.add(row);
  }
  if (gpu.unlisted_memory && *gpu.unlisted_memory >= idle_memory(gpu.info)) {
    say(to_text(*gpu.unlisted_memory) + " in use that no visible process owns");
  } else if (gpu.processes->empty()) {
    say("no process");
  }
}

std::string describe_job(const JobDetails& job) {
  std::vector<std::string> parts;
  if (job.name) parts.push_back(fmt::format("\"{}\"", *job.name));
  for (const auto& [word, value] : {std::pair{"user", &job.user},
                                    {"account", &job.account},
                                    {"partition", &job.partition},
                                    {"QOS", &job.qos}})
    if (*value) parts.push_back(fmt::format("{} {}", word, **value));
  if (job.node_count) parts.push_back(counted(*job.node_count, "node"));
  if (job.array_job && job.array_task)
    parts.push_back(fmt::format("array task {}_{}", *job.array_job, *job.array_task));
  if (job.het_job && job.het_offset)
    parts.push_back(fmt::format("component {}+{}", *job.het_job, *job.het_offset));
  return join(parts, ", ");
}

std::string render_jobs(std::span<const GpuState> gpus) {
  struct Job {
    JobDetails details;
    std::set<int> gpus;
  };
  // The jobs are sorted by the length of their id first, which puts numbers in order.
  std::map<std::pair<std::size_t, std::string>, Job> jobs;
  for (const GpuState& gpu : gpus) {
    for (const Holder& process : holders_in({&gpu, 1})) {
      const auto id = process.facts && process.facts->job ? job_id_of(*process.facts) : std::nullopt;
      if (!id) continue;
      Job& job = jobs[{id->size(), *id}];
      if (!job.details.name) job.details = *process.facts->job;
      job.gpus.insert(gpu.info.index);
    }
  }
  std::string text;
  for (const auto& [id, job] : jobs) {
    const std::string details = describe_job(job.details);
    text +=
        printable(fmt::format("job {} on {}{}", id.second, label_indexes({job.gpus.begin(), job.gpus.end()}),
                              details.empty() ? "" : ": " + details)) +
        '\n';
  }
  return text;
}

}  // namespace

std::string render_holders(std::span<const GpuState> gpus, const Style& style) {
  const auto columns = columns_for(gpus);
  std::vector<Table::Column> headings{{"GPU", true}, {"PCI ADDRESS"}};
  for (const HolderColumn& column : columns) headings.push_back({column.heading, column.is_numeric});
  Table table{std::move(headings)};
  for (const GpuState& gpu : gpus) add_holders(table, columns, gpu);
  return to_terminal(table, style) + render_jobs(gpus);
}

}  // namespace gputare
