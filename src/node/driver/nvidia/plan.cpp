#include "node/driver/nvidia/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <thread>
#include <tuple>
#include <utility>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/nvidia/gpu.hpp"
#include "node/driver/nvidia/settings.hpp"
#include "node/driver/nvidia/smi.hpp"
#include "record/model/lock.hpp"

namespace gputare::nvidia {
namespace {

/// `ask(&count, clocks)` fills a table. The result is ascending.
template <class Ask>
Reading<std::vector<Megahertz>> read_clock_table(const Ask& ask) {
  unsigned count = 2048;  // the longest table seen has 261 entries
  std::vector<unsigned> table(count);
  if (const nvml::Return code = ask(&count, table.data()); code != nvml::success) return why_missing(code);
  if (count == 0) return Missing::not_supported;
  if (count > table.size()) return Missing::garbled;

  std::vector<Megahertz> clocks;
  for (const unsigned entry : std::span(table).first(count)) {
    const auto clock = in_megahertz(entry);
    if (!clock) return clock.error();
    clocks.push_back(*clock);
  }
  std::ranges::sort(clocks, {}, &Megahertz::value);
  return clocks;
}

constexpr int steady_readings = 5;
constexpr Seconds between_readings = 100ms;
// A free GPU idles on its lowest step, or a little above it where it drives a screen.
constexpr double highest_idle_over_lowest_step = 1.5;
// The second bit says that application clocks are set, which some drivers also say of a lock.
constexpr std::uint64_t reasons_of_an_idle_gpu = ThrottleReasons::idle | 0x2;

Reading<Megahertz> clock_now(Gpu& gpu, unsigned clock) {
  return in_megahertz(gpu.read(gpu.api().clock, clock));
}

/// Only a GPU with no context has the idle bit.
bool is_idle(Gpu& gpu) {
  const auto bits = gpu.read(gpu.api().throttle_reasons);
  return bits && (*bits & ThrottleReasons::idle) != 0 && (*bits & ~reasons_of_an_idle_gpu) == 0;
}

/// A free GPU also stands on its application clock, and on its working clock for a while after its last work.
bool may_rest_there(Gpu& gpu, Megahertz clock) {
  const nvml::Functions& api = gpu.api();
  const auto application = in_megahertz(gpu.read(api.application_clock, nvml::graphics_clock));
  if (application && *application == clock) return true;
  // Where the memory has several clocks, it falls to the lowest only once the GPU has come to rest.
  if (const auto steps = read_supported_memory_clocks(gpu); steps && steps->size() > 1)
    return clock_now(gpu, nvml::memory_clock) != Reading<Megahertz>{steps->front()};
  // From driver 590 on the application clock cannot be read. From Hopper on it is the top clock by default.
  return !application && gpu.read(api.architecture).value_or(nvml::volta) < nvml::hopper;
}

bool stays_idle_at(Gpu& gpu, Megahertz clock) {
  for (int reading = 0; reading < steady_readings; ++reading) {
    std::this_thread::sleep_for(between_readings);
    if (!is_idle(gpu) || clock_now(gpu, nvml::sm_clock) != Reading<Megahertz>{clock}) return false;
  }
  return true;
}

/// What the idle GPU's readings say of a lock on its clock, with that clock where they show it. A lock that
/// is made up would slow every later job, so any other explanation of the readings counts as doubt.
std::pair<EarlierLock, std::optional<Megahertz>> find_earlier_lock(Gpu& gpu, const GpuInfo& info) {
  const auto clock = clock_now(gpu, nvml::sm_clock);
  const auto steps = read_supported_clocks(gpu, std::nullopt);
  if (!clock || !steps) return {EarlierLock::possible, std::nullopt};
  if (*clock <= steps->front()) return {EarlierLock::unseen, std::nullopt};
  // An idle T4 reads its top clock with no lock. Without persistence mode the GPU may have only just woken.
  const bool shown = *clock > steps->front() * highest_idle_over_lowest_step && *clock < steps->back() &&
                     std::ranges::count(*steps, *clock) > 0 && !info.display_active &&
                     gpu.read(gpu.api().persistence_mode).value_or(0) == nvml::enabled && is_idle(gpu) &&
                     !may_rest_there(gpu, *clock) && stays_idle_at(gpu, *clock);
  if (!shown) return {EarlierLock::possible, std::nullopt};
  return {EarlierLock::shown, *clock};
}

tl::unexpected<ChangeFailure> unreadable(std::string_view what, Missing why, std::string_view section) {
  return refuse(fmt::format("its {} cannot be read ({})", what, name_of(why)),
                fmt::format("see what `nvidia-smi -q -d {}` says", section));
}

ChangeResult<Megahertz> choose_memory_clock(Gpu& gpu, Megahertz wanted) {
  constexpr const char* go_without = "run without --lock-memory-clocks";
  const nvml::Functions& api = gpu.api();
  if (!api.lock_memory_clocks.exists() || !api.reset_memory_clocks.exists())
    return refuse("this driver cannot lock and reset the memory clock",
                  fmt::format("upgrade the driver, or {}", go_without));
  const unsigned architecture = gpu.read(api.architecture).value_or(nvml::ampere);
  if (architecture < nvml::ampere)
    return refuse("GPUs older than Ampere cannot lock their memory clock", go_without);
  if (architecture == nvml::hopper)
    return refuse(
        "a Hopper GPU takes a new memory clock only when its driver is reloaded",
        fmt::format("{}; an administrator can use `nvidia-smi --lock-memory-clocks-deferred`", go_without));
  const auto steps = read_supported_memory_clocks(gpu);
  if (steps.is(Missing::not_supported))
    return refuse("it has no memory clock of its own to lock", go_without);
  if (!steps) return unreadable("supported memory clocks", steps.error(), "SUPPORTED_CLOCKS");
  return nearest_step(wanted, *steps, "memory clock");
}

ChangeResult<> check_clock_lock(Gpu& gpu) {
  const nvml::Functions& api = gpu.api();
  if (!api.lock_clocks.exists() || !api.reset_clocks.exists())
    return refuse("this driver cannot lock and reset clocks",
                  "upgrade the driver, or run without --lock-clocks");
  if (gpu.read(api.architecture).value_or(nvml::volta) < nvml::volta)
    return refuse("GPUs older than Volta cannot lock their clocks",
                  "set application clocks with `nvidia-smi -ac`, and give --expect-clocks");
  return {};
}

/// Without a `wanted` clock, this chooses the highest.
ChangeResult<Megahertz> choose_clock(const Gpu& gpu, const GpuInfo& info, std::optional<Megahertz> wanted,
                                     std::optional<Megahertz> memory_clock) {
  const auto steps = read_supported_clocks(gpu, memory_clock);
  if (steps) {
    auto clock = nearest_step(wanted.value_or(steps->back()), *steps, "clock");
    if (!clock && memory_clock) clock.error().error.what += " at a memory clock of " + to_text(*memory_clock);
    return clock;
  }
  if (!steps.is(Missing::not_supported) || !info.top_clock)
    return unreadable("supported clocks", steps.error(), "SUPPORTED_CLOCKS");
  // With no table, the driver picks the step.
  return within(wanted.value_or(*info.top_clock), Megahertz{1}, *info.top_clock, "clock");
}

ChangeResult<> plan_power_limit(Gpu& gpu, Watts wanted, SettingsPlan& plan) {
  unsigned lowest = 0;
  unsigned highest = 0;
  const nvml::Return code = gpu.api().power_limit_range(gpu.handle(), &lowest, &highest);
  const Reading<Watts> now =
      code == nvml::success ? from_milliwatts(gpu.read(gpu.api().power_limit)) : why_missing(code);
  if (now.is(Missing::not_supported))
    return refuse("it has no power limit that can be set", "run without --power-limit");
  if (!now) return unreadable("power limit", now.error(), "POWER");
  return within(wanted, Watts{lowest / 1e3}, Watts{highest / 1e3}).map([&](Watts limit) {
    plan.settings.power_limit = limit;
    plan.undo.power_limit = *now;
    plan.changed_settings.emplace_back(power_limit_setting);
  });
}

ChangeResult<> plan_vboost(const GpuInfo& info, int wanted, SettingsPlan& plan) {
  const auto slider = read_vboost(info.uuid);
  if (!slider) return tl::make_unexpected(slider.error().failure);
  if (wanted < 0 || wanted > slider->highest)
    return refuse(fmt::format("vboost {} is outside its range of 0 to {}", wanted, slider->highest),
                  "choose a value in that range");
  plan.settings.vboost = wanted;
  plan.undo.vboost = slider->value;
  return {};
}

/// Without persistence mode the driver drops every setting when its last client leaves.
ChangeResult<> plan_persistence(Gpu& gpu, SettingsPlan& plan) {
  const auto mode = gpu.read(gpu.api().persistence_mode);
  if (!mode || *mode > nvml::enabled)
    return refuse(fmt::format("its settings last only in persistence mode, which cannot be read ({})",
                              name_of(mode ? Missing::garbled : mode.error())),
                  "use gputare run, which holds the GPU open instead");
  plan.undo.persistence_was_off = *mode != nvml::enabled;
  if (plan.undo.persistence_was_off) plan.changed_settings.emplace_back(persistence_setting);
  return {};
}

/// Adds the command that undoes the plan, and proves that sudo allows both ways.
ChangeResult<SettingsPlan> with_way_back(SettingsPlan plan, const GpuInfo& info, Setter setter) {
  const auto changes = changes_of(plan.settings, plan.undo);
  auto there_and_back = changes;
  std::vector<std::string> mends;
  for (const SettingChange& change : changes | std::views::reverse) {
    there_and_back.push_back(undo_of(change.control, plan.undo));
    mends.push_back(smi_command(there_and_back.back(), info.uuid));
  }
  plan.mend = join(mends, "; ");
  if (setter == Setter::driver) return plan;
  return prove_sudo_allows(there_and_back, info.uuid).map([&] { return plan; });
}

}  // namespace

Reading<std::vector<Megahertz>> read_supported_memory_clocks(const Gpu& gpu) {
  return read_clock_table([&](unsigned* count, unsigned* table) {
    return gpu.api().supported_memory_clocks(gpu.handle(), count, table);
  });
}

Reading<std::vector<Megahertz>> read_supported_clocks(const Gpu& gpu, std::optional<Megahertz> memory_clock) {
  if (!memory_clock) {
    auto memory_clocks = read_supported_memory_clocks(gpu);
    if (!memory_clocks) return memory_clocks;
    memory_clock = memory_clocks->back();
  }
  return read_clock_table([&](unsigned* count, unsigned* table) {
    return gpu.api().supported_clocks(gpu.handle(), static_cast<unsigned>(memory_clock->value), count, table);
  });
}

Reading<Megahertz> widest_step(std::span<const Megahertz> clocks) {
  if (clocks.size() < 2) return Missing::not_supported;
  Megahertz widest{0};
  for (std::size_t upper = 1; upper < clocks.size(); ++upper)
    widest = std::max(widest, clocks[upper] - clocks[upper - 1]);
  return widest;
}

ChangeResult<GpuSettings> choose_clocks(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted) {
  GpuSettings chosen{.named_clock = wanted.named_clock};
  if (wanted.memory_clock) {
    const auto clock = choose_memory_clock(gpu, *wanted.memory_clock);
    if (!clock) return tl::make_unexpected(clock.error());
    chosen.memory_clock = *clock;
  }
  if (!wanted.locks_clock()) return chosen;
  if (const auto possible = check_clock_lock(gpu); !possible) return tl::make_unexpected(possible.error());
  if (wanted.named_clock == NamedClock::base) return chosen;
  const auto clock = choose_clock(gpu, info, wanted.clock, chosen.memory_clock);
  if (!clock) return tl::make_unexpected(clock.error());
  chosen.clock = *clock;
  return chosen;
}

ChangeResult<SettingsPlan> plan_changes(Gpu& gpu, const GpuInfo& info, const GpuSettings& wanted,
                                        bool outlives_us, Setter setter) {
  SettingsPlan plan;
  auto planned =
      choose_clocks(gpu, info, wanted).map([&](const GpuSettings& clocks) { plan.settings = clocks; });
  if (planned && wanted.power_limit) planned = plan_power_limit(gpu, *wanted.power_limit, plan);
  if (planned && wanted.vboost) planned = plan_vboost(info, *wanted.vboost, plan);
  if (planned && outlives_us) planned = plan_persistence(gpu, plan);
  if (!planned) return tl::make_unexpected(planned.error());
  return with_way_back(std::move(plan), info, setter);
}

void plan_for_earlier_lock(Gpu& gpu, const GpuInfo& info, SettingsPlan& plan, Setter setter) {
  plan.earlier_lock = EarlierLock::unseen;
  if (!plan.settings.locks_clock()) return;
  SettingsPlan keeping = plan;
  std::tie(keeping.earlier_lock, keeping.undo.locked_clock) = find_earlier_lock(gpu, info);
  if (keeping.earlier_lock == EarlierLock::unseen) return;
  plan.earlier_lock = EarlierLock::possible;
  if (keeping.undo.locked_clock) plan = with_way_back(std::move(keeping), info, setter).value_or(plan);
}

}  // namespace gputare::nvidia
