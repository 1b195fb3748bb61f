#include "record/model/process.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare {

bool goes_by(const Container& container, const std::string& text) {
  // A shorter text, such as "db", is far more likely to be another container's name.
  constexpr std::size_t shortest_prefix = 6;
  return container.name == text || (!text.empty() && container.id == text) ||
         (text.size() >= shortest_prefix && container.id.starts_with(text));
}

std::string short_name(const Container& container) {
  constexpr std::size_t full_id = 64, short_id = 12;
  return container.name.value_or(container.id.size() == full_id ? container.id.substr(0, short_id)
                                                                : container.id);
}

std::optional<std::string> job_id_of(const ProcessFacts& facts) {
  if (facts.job && facts.job->number) return facts.job->number;
  return facts.slurm && !facts.slurm->job.empty() ? std::optional{facts.slurm->job} : std::nullopt;
}

std::string label(const Container& container) {
  if (container.pod) return fmt::format("pod {}/{}", container.pod_namespace.value_or("?"), *container.pod);
  if (container.id.empty()) return "pod " + container.pod_uid.value_or("?");
  return "container " + short_name(container);
}

std::vector<std::string> ways_onto_gpu(const GpuProcess& process) {
  std::vector<std::string> ways;
  if (process.mps_client) ways.emplace_back("MPS client");
  for (const auto& [gpu_instance, compute_instance] : process.mig_instances)
    ways.push_back(compute_instance == 0 ? fmt::format("MIG instance {}", gpu_instance)
                                         : fmt::format("MIG instance {}/{}", gpu_instance, compute_instance));
  if (!process.partitions.empty())
    ways.push_back(fmt::format("partition{} {}", process.partitions.size() > 1 ? "s" : "",
                               fmt::join(process.partitions, ",")));
  return ways;
}

std::string why_untraced(const GpuProcess& process) {
  if (process.anonymous && process.lookup != Lookup::found)
    return process.lookup == Lookup::exited ? "exiting" : "hidden from gputare daemon";
  switch (process.lookup) {
    case Lookup::found: break;
    case Lookup::exited: return process.facts ? "exiting" : "exiting, or outside our PID namespace";
    case Lookup::hidden: return "hidden from us in /proc";
    case Lookup::other_namespace: return "outside our PID namespace, or exited";
  }
  return {};
}

std::string describe(const GpuProcess& process) {
  std::vector<std::string> details;
  if (process.facts) {
    if (!process.facts->name.empty()) details.push_back(process.facts->name);
    if (process.facts->user) details.push_back("user " + *process.facts->user);
    if (process.facts->slurm) details.push_back("job " + job_id_of(*process.facts).value_or("unknown"));
    if (process.facts->container) details.push_back(label(*process.facts->container));
  }
  for (auto& way : ways_onto_gpu(process)) details.push_back(std::move(way));
  if (process.lookup != Lookup::found) details.push_back(why_untraced(process));
  details.push_back(process.memory ? to_text(*process.memory) : "size unknown");
  if (process.anonymous)
    return fmt::format("a process{} ({})", process.facts ? " outside this container" : "",
                       join(details, ", "));
  const int pid = process.facts ? process.facts->id.pid : process.driver_pid;
  return printable(fmt::format("pid {} ({})", pid, join(details, ", ")));
}

}  // namespace gputare
