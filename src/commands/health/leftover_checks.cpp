#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/quantity_text.hpp"
#include "commands/health/check.hpp"
#include "judge/ownership/ownership.hpp"
#include "node/keeper/process_users.hpp"
#include "output/locks.hpp"

namespace gputare::health {
namespace {

/// A GPU's processes, without those that --ignore allows or that only draw the screen.
struct ProcessesOnGpu {
  std::vector<const GpuProcess*> users;
  Bytes excused_memory{0};
  bool excused_size_is_unknown = false;
  bool has_desktop = false;
};

ProcessesOnGpu processes_on(const GpuFacts& facts) {
  const GpuState& gpu = facts.gpu.state;
  ProcessesOnGpu present{.has_desktop = gpu.info.display_active};
  if (!gpu.processes) return present;
  present.has_desktop = has_desktop(gpu.info.display_active, *gpu.processes);
  for (const GpuProcess& process : *gpu.processes) {
    const Owner owner = owner_of(process, facts.options.policy, nullptr, present.has_desktop);
    // A context that has outlived its process, or whose PID we cannot look up, still holds the GPU.
    if (owner == Owner::foreign || owner == Owner::unknown) {
      present.users.push_back(&process);
    } else if (process.memory) {
      present.excused_memory += *process.memory;
    } else {
      present.excused_size_is_unknown |= owner != Owner::desktop;
    }
  }
  return present;
}

/// Whether a job is using the GPU. A job may set what it likes while it runs.
bool is_at_work(const GpuFacts& facts) {
  return !expects_empty(facts.options) && !processes_on(facts).users.empty();
}

/// Gives null if the used memory can only have been left behind.
const char* why_memory_may_have_an_owner(const GpuFacts& facts, const ProcessesOnGpu& present) {
  const GpuState& gpu = facts.gpu.state;
  // A job's managed memory is not listed as its own.
  if (!present.users.empty() || gpu.sample.unlisted_memory.is(Missing::not_read)) return "in use";
  if (gpu.info.shares_host_memory) return "the host may keep pages in it";
  if (present.has_desktop || (gpu.info.vendor == Vendor::amd && !is_for_servers(facts.gpu.state.health)))
    return "a desktop may hold it";
  if (!facts.hello.sees_host_pids && !gpu.info.listed_by_daemon && !gpu.info.lists_host_pids)
    return "this PID namespace may hide its owner";
  return nullptr;
}

const Setting* find_setting(const GpuFacts& facts, std::string_view name) {
  const auto& settings = facts.gpu.state.settings;
  const auto found = std::ranges::find(settings, name, &Setting::name);
  return found == settings.end() ? nullptr : &*found;
}

void check_application_clock(const GpuFacts& facts, std::string_view name, const Reading<Megahertz>& clock,
                             std::optional<Megahertz> least, Notes& notes) {
  if (!notes.has(clock, "application clocks")) return;
  const HealthState state = least ? HealthState::critical : HealthState::warning;
  if (const Setting* const setting = find_setting(facts, name);
      !least && !is_at_work(facts) && setting != nullptr)
    if (const auto usual = parse_clock(setting->default_value.value_or(""))) least = *usual;
  if (least && *clock < *least)
    notes.add(state, fmt::format("its {} is {}, below {}", name, to_text(*clock), to_text(*least)),
              "set it with nvidia-smi -ac, or reset it with nvidia-smi -rac");
}

/// A site that caps its GPUs through their BMC names that limit in its baseline.
bool has_sites_imposed_limit(const GpuFacts& facts) {
  const auto& settings = facts.gpu.state.settings;
  return imposed_power_limit(settings) &&
         power_limit_in_force(settings) == facts.options.baseline.power_limit;
}

/// Without --max-memory, memory that no process owns is taken for pages that a Grace host has kept.
bool holds_only_kept_pages(const GpuFacts& facts, const ProcessesOnGpu& present) {
  const GpuState& gpu = facts.gpu.state;
  const MemoryLimit& chosen = facts.options.policy.gate.max_memory;
  return keeps_pages(gpu.info) && gpu.processes && present.users.empty() &&
         (facts.hello.sees_host_pids || gpu.info.lists_host_pids) && !chosen.bytes && !chosen.share;
}

/// Checks what somebody has set without gputare, as far as the driver shows it.
void check_settings(const GpuFacts& facts, Notes& notes) {
  const GpuHealth& health = facts.gpu.state.health;
  const GpuSettings& baseline = facts.options.baseline;
  const auto expect = [&](std::string_view name, const std::optional<std::string>& of_the_site) {
    const Setting* const setting = find_setting(facts, name);
    if (setting == nullptr) return;
    const auto& usual = of_the_site ? of_the_site : setting->default_value;
    if (usual && setting->value != *usual)
      notes.add(HealthState::warning, fmt::format("its {} is {}, not {}", name, setting->value, *usual),
                "gputare did not set it: put it back with the vendor's tool, or name it in the config's "
                "[baseline]");
  };
  // A setting that cannot be read is just missing from the list of settings, so it is noted here.
  for (const auto& limit : {health.power_limit, health.default_power_limit})
    if (!limit.is(Missing::not_supported)) notes.has(limit, "power limit");
  const bool is_set_by_site = baseline.power_limit && !has_sites_imposed_limit(facts);
  expect(power_limit_setting, is_set_by_site ? std::optional{to_text(*baseline.power_limit)} : std::nullopt);

  if (facts.gpu.state.info.vendor != Vendor::amd || baseline.locks_clock() || baseline.memory_clock) return;
  if (health.power_limit && find_setting(facts, "performance-level") == nullptr)
    notes.has(Reading<bool>{Missing::failed}, "performance level");
  expect("performance-level", std::nullopt);
  expect("clock-ceiling", std::nullopt);
}

}  // namespace

bool expects_empty(const CheckOptions& options) {
  return options.empty || options.only.contains(HealthCheck::processes);
}

void check_clocks(const GpuFacts& facts, Notes& notes) {
  const GpuHealth& health = facts.gpu.state.health;
  const CheckOptions& options = facts.options;
  check_application_clock(facts, "application-clock", health.application_clock, options.application_clock,
                          notes);
  check_application_clock(facts, "application-memory-clock", health.application_memory_clock,
                          options.application_memory_clock, notes);
}

void check_locks(const GpuFacts& facts, const std::vector<SeenLock>& locks, Notes& notes) {
  const bool strict = expects_empty(facts.options);
  bool is_locked = false;
  for (const SeenLock& lock : locks) {
    if (lock.gpu != facts.gpu.state.info.uuid) continue;
    is_locked = true;
    if (lock.abandoned) {
      notes.add(strict ? HealthState::critical : HealthState::warning, describe(lock),
                "run gputare restore as root");
    } else {
      notes.add(strict ? HealthState::warning : HealthState::ok, describe(lock),
                strict ? "see gputare status" : "");
    }
  }
  // No job and no lock can have imposed such a limit.
  if (const auto imposed = imposed_power_limit(facts.gpu.state.settings);
      imposed && !has_sites_imposed_limit(facts))
    notes.add(HealthState::warning, imposed->what,
              imposed->next_step + "; if it is meant, name it in the config's [baseline]");
  if (!is_locked && !is_at_work(facts)) check_settings(facts, notes);
}

void check_holds(const GpuFacts& facts, const std::vector<Hold>& holds, Notes& notes) {
  const GpuState& gpu = facts.gpu.state;
  for (const Hold& hold : holds) {
    if (hold.gpu != gpu.info.uuid) continue;
    // A stopped run notes no use, and neither does a lock whose watching process has been killed.
    const bool forgotten =
        hold.is_forgotten() && (hold.stopped || !may_be_in_use_by(gpu.processes, hold.uid));
    const bool in_the_way = hold.kind != HoldKind::lock && expects_empty(facts.options);
    if (forgotten || in_the_way) {
      notes.add(HealthState::warning, describe(hold),
                "ask its owner, or end it as root with gputare restore --force");
    } else {
      notes.add(HealthState::ok, describe(hold));
    }
  }
}

void check_processes(const GpuFacts& facts, Notes& notes) {
  constexpr std::size_t most_named = 3;
  if (!expects_empty(facts.options)) return notes.add(HealthState::skipped, "needs --expect-empty");
  const GpuState& gpu = facts.gpu.state;
  if (!notes.has(gpu.processes, "process list")) return;
  const auto users = processes_on(facts).users;
  constexpr const char* end_it = "see gputare who; end it, or allow it with --ignore";
  for (std::size_t at = 0; at < std::min(users.size(), most_named); ++at)
    notes.add(HealthState::critical, "held by " + describe(*users[at]), end_it);
  if (users.size() > most_named)
    notes.add(HealthState::critical, fmt::format("held by {} more", users.size() - most_named), end_it);
  if (!facts.hello.sees_host_pids && !gpu.info.listed_by_daemon && !gpu.info.lists_host_pids)
    notes.add(HealthState::skipped, "those outside this PID namespace show only by their memory");
}

void check_memory(const GpuFacts& facts, Notes& notes) {
  const GpuState& gpu = facts.gpu.state;
  if (gpu.info.vendor == Vendor::amd && gpu.info.shares_host_memory)
    return notes.add(HealthState::skipped, "an APU shares the host's memory");
  if (!notes.has(gpu.sample.memory_used, "memory")) return;
  const ProcessesOnGpu present = processes_on(facts);
  const bool strict = expects_empty(facts.options);
  if (!strict) {
    if (!notes.has(gpu.processes, "process list")) return;
    if (const char* const why = why_memory_may_have_an_owner(facts, present))
      return notes.add(HealthState::skipped, why);
  }
  if (present.excused_size_is_unknown)
    return notes.add(HealthState::skipped, "the driver does not say how much an ignored process holds");

  const auto limit = memory_limit(facts.options.policy.gate.max_memory, gpu.info, !present.has_desktop);
  if (!limit)
    return notes.add(HealthState::unknown, "its total memory cannot be read", "give --max-memory as a size");
  const Bytes left = *gpu.sample.memory_used - present.excused_memory;
  if (left <= *limit) return;
  if (holds_only_kept_pages(facts, present))
    return notes.add(HealthState::skipped, "the host may keep pages in it");
  const bool is_owned = !present.users.empty();
  notes.add(strict ? HealthState::critical : HealthState::warning,
            fmt::format("{} is in use{} (the limit is {})", to_text(left), is_owned ? "" : " by no process",
                        to_text(*limit)),
            is_owned ? "see gputare who" : "it may still be draining; if it stays, reset the GPU");
}

bool is_occupied(const GpuFacts& facts) {
  if (facts.gpu.unread) return false;
  std::vector<HealthFinding> findings;
  for (const auto& [name, check] : std::array{std::pair{HealthCheck::processes, &check_processes},
                                              std::pair{HealthCheck::memory, &check_memory}}) {
    Notes notes{findings, name, std::nullopt};
    if (facts.options.wants(name)) check(facts, notes);
  }
  return worst_of(findings) >= HealthState::warning;
}

}  // namespace gputare::health
