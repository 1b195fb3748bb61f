#include "session/lock/other_users.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/occupants.hpp"

namespace gputare {
namespace {

// Utilization lags behind the work, so a GPU that has just been left still reads busy.
constexpr Seconds time_for_utilization_to_fall = 1s;
constexpr Seconds look_interval = 250ms;

std::optional<std::string> listed_user(const GpuState& gpu, const Policy& policy) {
  if (gpu.processes.is(Missing::not_supported) || gpu.processes.is(Missing::asleep)) return std::nullopt;
  if (!gpu.processes)
    return fmt::format("somebody else may be at work on it: its process list cannot be read ({})",
                       name_of(gpu.processes.error()));
  const bool screen = has_desktop(gpu.info.display_active, *gpu.processes);
  for (const GpuProcess& process : *gpu.processes) {
    const Owner owner = owner_of(process, policy, nullptr, screen);
    if ((owner == Owner::foreign || owner == Owner::unknown) && is_another_users(process, invoking_uid()))
      return fmt::format("{} works on it, and would be slowed: {}",
                         process.facts ? "another user" : "a process of an unknown user", describe(process));
  }
  return std::nullopt;
}

/// A container may hide another's process, and then only its memory and its load show.
bool has_hidden_user(const GpuState& gpu, const Policy& policy) {
  const Sample& sample = gpu.sample;
  return gpu.processes && gpu.processes->empty() && !gpu.info.display_active && sample.busy &&
         *sample.busy > policy.gate.max_busy && sample.memory_used &&
         *sample.memory_used > idle_memory(gpu.info);
}

}  // namespace

Result<> check_nobody_else_works(Supervisor& supervisor, const Options& options,
                                 const std::vector<std::string>& gpus) {
  if (options.force || gpus.empty()) return {};
  const Watch watch{.gpus = gpus, .interval = look_interval, .list_interval = look_interval, .live = true};
  auto checked = supervisor.ask(watch, options.driver_timeout, Supervisor::Interruptible::yes);
  const Time deadline = after(BootClock::now(), time_for_utilization_to_fall);
  for (const GpuState& gpu : supervisor.node().gpus()) {
    if (!checked || std::ranges::count(gpus, gpu.info.uuid) == 0) continue;
    while (has_hidden_user(gpu, options.policy) && BootClock::now() < deadline) supervisor.poll(deadline);
    auto user = listed_user(gpu, options.policy);
    if (!user && has_hidden_user(gpu, options.policy))
      user = fmt::format("a process that is hidden from us keeps it {} busy, and would be slowed",
                         to_text(*gpu.sample.busy));
    if (user)
      checked = failed_to("lock " + label(gpu.info),
                          {*user,
                           "wait for it with gputare wait, or choose another GPU with --gpus; --force "
                           "locks all the same"});
  }
  // The agent's samples would hold up the keeper's calls.
  supervisor.send(Watch{.interval = look_interval, .list_interval = look_interval});
  return checked;
}

}  // namespace gputare
