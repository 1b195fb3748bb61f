#include "base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>

#include "base/quantity_text.hpp"
#include "commands/status/node_view.hpp"
#include "output/gpu_text.hpp"
#include "output/locks.hpp"
#include "output/style.hpp"
#include "output/table.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare {
namespace {

/// A process on a GPU, with its age, which only the GPU's state can tell.
struct ListedProcess : GpuProcess {
  std::optional<Seconds> age;
};

std::vector<ListedProcess> processes_in(std::span<const GpuState> gpus) {
  std::vector<ListedProcess> all;
  for (const GpuState& gpu : gpus)
    if (gpu.processes)
      for (const GpuProcess& process : *gpu.processes) all.push_back({process, age_of(process, gpu)});
  return all;
}

std::string pid_cell(const ListedProcess& process) {
  if (process.anonymous) return "?";
  return std::to_string(process.facts ? process.facts->id.pid : process.driver_pid);
}

std::string user_cell(const ListedProcess& process) {
  return process.facts ? process.facts->user.value_or("?") : "?";
}

std::string memory_cell(const ListedProcess& process) {
  return process.memory ? to_text(*process.memory) : "unknown";
}

std::string age_cell(const ListedProcess& process) { return process.age ? to_text(*process.age) : "?"; }

std::string type_cell(const ListedProcess& process) {
  if (!process.graphics) return "compute";
  return process.compute ? "both" : "graphics";
}

std::string way_cell(const ListedProcess& process) { return join(ways_onto_gpu(process), ", "); }

std::string job_cell(const ListedProcess& process) {
  if (!process.facts || !process.facts->slurm) return {};
  const auto& step = process.facts->slurm->step;
  return job_id_of(*process.facts).value_or("?") + (step ? "." + *step : "");
}

std::string container_cell(const ListedProcess& process) {
  if (!process.facts || !process.facts->container) return {};
  const Container& container = *process.facts->container;
  return container.pod || container.id.empty() ? label(container) : short_name(container);
}

std::string name_cell(const ListedProcess& process) {
  return process.facts && !process.anonymous ? process.facts->name : "?";
}

std::string command_cell(const ListedProcess& process) {
  if (!process.facts) return fmt::format("({})", why_untraced(process));
  if (process.anonymous) return "(outside this container)";
  const std::string& command = process.facts->command.empty() ? process.facts->name : process.facts->command;
  return process.lookup == Lookup::exited ? "(exiting) " + command : command;
}

struct ProcessColumn {
  const char* heading;
  std::string (*cell)(const ListedProcess&);
  bool is_numeric = false;
  bool only_if_used = false;
};

std::vector<ProcessColumn> columns_for(std::span<const GpuState> gpus) {
  std::vector<ProcessColumn> columns{{"PID", pid_cell, true},
                                     {"USER", user_cell},
                                     {"MEMORY", memory_cell, true},
                                     {"TYPE", type_cell},
                                     {.heading = "AS", .cell = way_cell, .only_if_used = true},
                                     {.heading = "JOB", .cell = job_cell, .only_if_used = true},
                                     {.heading = "CONTAINER", .cell = container_cell, .only_if_used = true},
                                     {"AGE", age_cell, true},
                                     {"NAME", name_cell},
                                     {"COMMAND", command_cell}};
  const auto processes = processes_in(gpus);
  std::erase_if(columns, [&](const ProcessColumn& column) {
    return column.only_if_used && std::ranges::all_of(processes, [&](const ListedProcess& process) {
             return column.cell(process).empty();
           });
  });
  return columns;
}

void add_processes(Table& table, std::span<const ProcessColumn> columns, const GpuState& gpu) {
  const std::string index = std::to_string(gpu.info.index);
  const std::string address = gpu.info.pci_address ? to_text(*gpu.info.pci_address) : "?";
  const auto say = [&](std::string text) { table.add({index, address, std::move(text)}); };
  if (gpu.info.error) return say("cannot be read: " + gpu.info.error->what);
  if (!gpu.processes)
    return say(fmt::format("its process list cannot be read ({})", name_of(gpu.processes.error())));
  for (const ListedProcess& process : processes_in({&gpu, 1})) {
    std::vector row{index, address};
    for (const ProcessColumn& column : columns)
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
    for (const ListedProcess& process : processes_in({&gpu, 1})) {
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

/// The table of `gputare who`, and a line for each job in it. A column that would be empty is left out.
std::string render_processes(std::span<const GpuState> gpus, const Style& style) {
  const auto columns = columns_for(gpus);
  std::vector<Table::Column> headings{{"GPU", true}, {"PCI ADDRESS"}};
  for (const ProcessColumn& column : columns) headings.push_back({column.heading, column.is_numeric});
  Table table{std::move(headings)};
  for (const GpuState& gpu : gpus) add_processes(table, columns, gpu);
  return to_terminal(table, style) + render_jobs(gpus);
}

template <class T>
std::string cell(const Reading<T>& reading) {
  if (reading) return to_text(*reading);
  if (reading.is(Missing::not_supported) || reading.is(Missing::not_read)) return "n/a";
  return std::string{name_of(reading.error())};
}

std::string address_of(const GpuInfo& gpu) { return gpu.pci_address ? to_text(*gpu.pci_address) : "?"; }

std::string unreadable(const Error& error) { return "cannot be read: " + error.what; }

std::string held_down_by(const GpuState& gpu) {
  const auto& reasons = gpu.sample.throttle_reasons;
  if (!reasons) return {};
  if (reasons->any_of(ThrottleReasons::thermal)) return "slowed by heat";
  if (reasons->any_of(ThrottleReasons::power_brake)) return "slowed by the power brake";
  if (reasons->any_of(ThrottleReasons::hardware_slowdown)) return "slowed by the hardware";
  if (!reasons->any_of(ThrottleReasons::power_cap)) return {};
  const auto limit = power_limit_in_force(gpu.settings);
  return "at its power limit" + (limit ? " of " + to_text(*limit) : "");
}

std::vector<std::string> remarks_on(const GpuState& gpu) {
  if (gpu.info.error)
    return gpu.info.error->next_step.empty() ? std::vector<std::string>{}
                                             : std::vector{"to mend it, " + gpu.info.error->next_step};
  auto remarks = gpu.info.remarks;
  if (auto reason = held_down_by(gpu); !reason.empty()) remarks.push_back(std::move(reason));
  if (const auto imposed = imposed_power_limit(gpu.settings)) remarks.push_back(imposed->what);
  if (gpu.info.shared_memory_used || gpu.info.shared_memory_total)
    remarks.push_back(fmt::format("it also uses {} of the {} pool that it shares with the host (GTT)",
                                  cell(gpu.info.shared_memory_used), cell(gpu.info.shared_memory_total)));
  if (gpu.info.memory_includes_reserve) remarks.emplace_back("used memory includes the driver's own reserve");

  if (gpu.info.forbidden) remarks.emplace_back("this job or container has not been given it");
  if (gpu.lock) remarks.push_back(describe(*gpu.lock));
  if (gpu.lessee && gpu.lessee->pid == 0)
    remarks.emplace_back("leased by a gputare command outside this container");
  if (const auto& lessee = gpu.lessee; lessee && lessee->pid != 0)
    remarks.push_back(
        fmt::format("leased by gputare (pid {}, user {}): {}", lessee->pid, lessee->user, lessee->command));
  for (const auto& hold : gpu.holds) remarks.push_back(describe(hold));
  if (gpu.queue_length > 0) remarks.push_back(fmt::format("{} in the queue", gpu.queue_length));
  for (const auto& setting : gpu.settings)
    if (setting.default_value && setting.value != *setting.default_value &&
        (!gpu.lock || std::ranges::count(gpu.lock->changed_settings, setting.name) == 0))
      remarks.push_back(
          fmt::format("{} is {} (the default is {})", setting.name, setting.value, *setting.default_value));
  return remarks;
}

std::string render_remarks(const NodeView& node) {
  std::map<std::string, std::vector<int>> gpus_by_remark;
  for (const auto& gpu : node.gpus)
    for (const auto& remark : remarks_on(gpu)) gpus_by_remark[remark].push_back(gpu.info.index);
  std::string text;
  for (const auto& [remark, indexes] : gpus_by_remark)
    text += fmt::format("{}: {}\n", label_indexes(indexes), printable(remark));
  return text;
}

std::string render_drivers(const NodeView& node, const Style& style) {
  std::vector<std::string> drivers;
  for (const auto& driver : node.hello.drivers)
    if (driver.installed && driver.version)
      drivers.push_back(fmt::format("{} driver {}", name_of(driver.vendor), printable(*driver.version)));
  if (is_simulated(node.hello)) drivers.emplace_back("simulated");
  return drivers.empty() ? "" : style.paint(Tone::faint, join(drivers, ", ")) + '\n';
}

}  // namespace

std::string render_status(const NodeView& node, const Style& style) {
  Table table{{{"GPU", true},
               {"PCI ADDRESS"},
               {"NAME"},
               {"USED", true},
               {"TOTAL", true},
               {"BUSY", true},
               {"CLOCK", true},
               {"POWER", true},
               {"TEMP", true},
               {"PROCS", true}}};
  for (const auto& gpu : node.gpus) {
    const auto& [info, sample] = std::tie(gpu.info, gpu.sample);
    if (info.error) {
      table.add({std::to_string(info.index), address_of(info), unreadable(*info.error)});
      continue;
    }
    table.add({std::to_string(info.index), address_of(info), info.name, cell(sample.memory_used),
               cell(info.memory_total), cell(sample.busy), cell(sample.clock), cell(sample.power),
               cell(sample.temperature),
               gpu.processes ? std::to_string(gpu.processes->size())
                             : cell(Reading<Bytes>{gpu.processes.error()})});
  }
  std::vector<ProfileRow> profiles;
  for (const auto& gpu : node.gpus)
    if (gpu.profile) profiles.push_back({std::to_string(gpu.info.index), *gpu.profile});
  return to_terminal(table, style) + render_profiles(profiles, style) + render_remarks(node) +
         render_drivers(node, style);
}

std::string render_who(const NodeView& node, const Style& style) {
  auto text = render_processes(node.gpus, style);
  if (std::ranges::any_of(node.hello.gpus, &GpuInfo::sandboxed)) {
    text += "This gVisor sandbox hides the host's processes. Run gputare outside it to see them all.\n";
  } else if (const auto unlisted = std::ranges::find(node.hello.gpus, false, &GpuInfo::listed_by_daemon);
             !node.hello.sees_host_pids && unlisted != node.hello.gpus.end()) {
    text += fmt::format("This PID namespace may hide processes. To see them all, {}.\n",
                        printable(way_to_see_all_processes(*unlisted)));
  }
  return text + render_drivers(node, style);
}

}  // namespace gputare
