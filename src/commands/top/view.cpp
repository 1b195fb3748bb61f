#include "commands/top/view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"

namespace gputare::top {
namespace {

std::string place_of(const ProcessFacts& facts) {
  std::vector<std::string> places;
  if (facts.slurm) places.push_back("job " + job_id_of(facts).value_or("?"));
  if (facts.container) places.push_back(label(*facts.container));
  return join(places, ", ");
}

std::string command_of(const GpuProcess& process) {
  if (process.anonymous) return "(outside this container)";
  if (!process.facts) return fmt::format("({})", why_untraced(process));
  const std::string& command = process.facts->command.empty() ? process.facts->name : process.facts->command;
  return process.lookup == Lookup::exited ? "(exiting) " + command : command;
}

}  // namespace

Point point_of(Time time, const Sample& sample, std::optional<Watts> power_limit) {
  return {.time = time,
          .clock = sample.clock,
          .power = sample.power,
          .busy = sample.busy,
          .memory = sample.memory_used,
          .temperature = sample.temperature,
          .power_limit = power_limit,
          .reasons = sample.throttle_reasons ? sample.throttle_reasons->bits : 0};
}

void remember(std::vector<Point>& history, const Point& point, Seconds column) {
  if (!history.empty() && point.time <= history.back().time) return;
  history.push_back(point);
  const Time oldest = after(point.time, -column * longest_history);
  history.erase(history.begin(), std::ranges::lower_bound(history, oldest, {}, &Point::time));
}

Standing standing_of(Verdict verdict) {
  if (verdict == Verdict::clean) return Standing::undisturbed;
  return verdict == Verdict::contaminated ? Standing::disturbed : Standing::doubtful;
}

GpuView view_of(const GpuInfo& gpu, std::span<const Point> history) {
  return {.index = gpu.index,
          .top_clock = gpu.top_clock,
          .memory_total = gpu.memory_total,
          .latest = history.empty() ? Point{} : history.back(),
          .history = history};
}

const char* fault_of(const GpuView& gpu) {
  const ThrottleReasons reasons{gpu.latest.reasons};
  if (reasons.any_of(ThrottleReasons::thermal)) return "heat";
  if (reasons.any_of(ThrottleReasons::power_brake)) return "brake";
  return reasons.any_of(ThrottleReasons::hardware_slowdown) ? "hardware" : nullptr;
}

void NodeView::add_processes(const GpuState& gpu) {
  if (!gpu.processes) return;
  for (const GpuProcess& process : *gpu.processes) {
    const int pid = process.facts && !process.anonymous ? process.facts->id.pid : process.driver_pid;
    if (const auto known = std::ranges::find(processes, pid, &ProcessView::pid); known != processes.end()) {
      if (known->gpus.back() != gpu.info.index) known->gpus.push_back(gpu.info.index);
      known->age = std::max(known->age, age_of(process, gpu));
      if (known->memory)
        known->memory = process.memory.map([&](Bytes more) { return *known->memory + more; });
      continue;
    }
    processes.push_back({.gpus = {gpu.info.index},
                         .pid = pid,
                         .is_anonymous = process.anonymous,
                         .user = process.facts ? process.facts->user.value_or("?") : "?",
                         .age = age_of(process, gpu),
                         .memory = process.memory,
                         .place = process.facts ? place_of(*process.facts) : "",
                         .command = command_of(process)});
  }
}

void NodeView::add_remark(Standing standing, std::optional<int> gpu, std::string text) {
  auto remark = std::ranges::find(remarks, text, &Remark::text);
  if (remark == remarks.end()) remark = remarks.insert(remark, {standing, {}, std::move(text)});
  if (gpu && std::ranges::count(remark->gpus, *gpu) == 0) remark->gpus.push_back(*gpu);
}

std::string describe_hardware(const Hello& hello) {
  std::map<std::string, int> counts;
  for (const GpuInfo& gpu : hello.gpus)
    if (!gpu.name.empty()) ++counts[gpu.name];
  std::vector<std::string> parts;
  parts.reserve(counts.size() + 1);
  if (is_simulated(hello)) parts.emplace_back("simulated");
  for (const auto& [model, count] : counts) parts.push_back(fmt::format("{} x {}", count, model));
  return join(parts, " ");
}

std::string short_age(Seconds age) {
  const auto seconds = static_cast<long long>(std::clamp(age.count(), 0.0, 1e11));
  if (seconds < 120) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m", seconds / 60);
  if (seconds < 86400) return fmt::format("{}h{:02}m", seconds / 3600, seconds % 3600 / 60);
  return fmt::format("{}d{:02}h", seconds / 86400, seconds % 86400 / 3600);
}

}  // namespace gputare::top
