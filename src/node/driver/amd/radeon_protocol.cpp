#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "node/driver/amd/clock_protocol.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

constexpr const char* memory_levels_file = "pp_dpm_mclk";

bool forces_clocks(std::string_view level) { return level != automatic_level && level != manual_level; }

std::string level_for(const GpuSettings& settings) {
  if (!settings.named_clock) return manual_level;
  return settings.named_clock == NamedClock::base ? "profile_standard" : "profile_peak";
}

/// Lists the writes from one state of the controls to another.
class Steps {
 public:
  Steps(const Card& card, ClockState from) : card_(card), state_(std::move(from)) {}

  void enter(const std::string& level) {
    // `manual` keeps whatever clocks the level before it forced.
    if (level == manual_level && forces_clocks(state_.level)) enter(automatic_level);
    if (level != state_.level) add(level_file, level);
    state_.level = target_.level = level;
  }

  void set_limits(ClockRange limits) {
    enter(manual_level);
    std::array edits{fmt::format("s 0 {:.0f}", limits.floor.value),
                     fmt::format("s 1 {:.0f}", limits.ceiling.value)};
    // RDNA2 refuses any edit that puts the floor above the ceiling.
    if (state_.limits && limits.floor > state_.limits->ceiling) std::ranges::reverse(edits);
    for (const auto& edit : edits) add(limits_file, edit);
    add(limits_file, "c");
    target_.floor = limits.floor;
    target_.ceiling = limits.ceiling;
  }

  void reset_limits() {
    enter(manual_level);
    add(limits_file, "r");
    add(limits_file, "c");
  }

  void select_memory_level(unsigned number) {
    enter(manual_level);
    add(memory_levels_file, std::to_string(number));
  }

  [[nodiscard]] const ClockTarget& target() const { return target_; }

 private:
  void add(const char* file, const std::string& line) {
    target_.writes.push_back({card_.attribute(file), line});
  }

  const Card& card_;
  ClockState state_;
  ClockTarget target_;
};

class RadeonProtocol final : public ClockProtocol {
 public:
  RadeonProtocol(const Card& card, Model model) : card_(card), model_(std::move(model)) {}

  [[nodiscard]] ChangeResult<SettingsPlan> plan(const GpuSettings& wanted,
                                                const ClockState& now) const override {
    if (wanted.named_clock && wanted.memory_clock)
      return refuse(fmt::format("its level {} fixes the memory clock too", level_for(wanted)),
                    "run without --lock-memory-clocks");
    SettingsPlan plan;
    plan.settings.named_clock = wanted.named_clock;
    plan.undo.performance_level = now.level;
    plan.changed_settings.emplace_back(level_setting);
    if (wanted.clock && !wanted.named_clock) {
      const auto clock = choose_clock(*wanted.clock, now);
      if (!clock) return tl::make_unexpected(clock.error());
      plan.settings.clock = *clock;
      plan.changed_settings.emplace_back(ceiling_setting);
    }
    if (wanted.memory_clock) {
      const auto clock = choose_memory_clock(*wanted.memory_clock);
      if (!clock) return tl::make_unexpected(clock.error());
      plan.settings.memory_clock = *clock;
    }
    // An APU forgets its limits when it leaves `manual`.
    if (now.overdrive && now.limits && (plan.settings.clock || now.level == manual_level))
      plan.undo = {now.level, now.limits->floor, now.limits->ceiling};

    ClockState locked{level_for(plan.settings), now.limits, now.overdrive};
    if (plan.settings.clock) locked.limits = ClockRange{*plan.settings.clock, *plan.settings.clock};
    plan.mend = shell_command(way_back({locked, plan.settings, plan.undo}).value_or(ClockTarget{}).writes);
    return plan;
  }

  [[nodiscard]] ChangeResult<ClockTarget> way_to(const GpuSettings& planned,
                                                 const ClockState& now) const override {
    Steps steps{card_, now};
    steps.enter(level_for(planned));
    if (planned.clock) steps.set_limits({*planned.clock, *planned.clock});
    if (planned.memory_clock) {
      const auto levels = memory_levels();
      const auto level = levels.find(*planned.memory_clock);
      if (level == levels.end()) return refuse("its memory levels have changed", "try again");
      steps.select_memory_level(level->second);
    }
    return steps.target();
  }

  [[nodiscard]] std::optional<ClockTarget> way_back(const ClockHistory& history) const override {
    // No level has an empty name, so a level that cannot be read is always written.
    const ClockState now = history.now.value_or(ClockState{});
    const auto& made = history.made;
    Steps steps{card_, now};
    // The memory's levels cannot be read, and `auto` frees them all.
    if (!made || made->memory_clock) steps.enter(automatic_level);
    if (const auto limits = limits_to_replay(history)) {
      steps.set_limits(*limits);
    } else if (!history.saved.performance_level && now.overdrive && (!made || made->clock)) {
      steps.reset_limits();
    }
    const bool anothers_level =
        made && history.now && forces_clocks(now.level) && now.level != level_for(*made);
    steps.enter(anothers_level ? now.level : history.saved.performance_level.value_or(automatic_level));
    if (steps.target().writes.empty()) return std::nullopt;
    return steps.target();
  }

 private:
  /// `auto` does not undo overdrive. The table also shows edits that were never committed, so a table that
  /// reads as it was saved is replayed all the same, unless we know that we did not get that far.
  static std::optional<ClockRange> limits_to_replay(const ClockHistory& history) {
    if (!history.saved.floor || !history.saved.ceiling) return std::nullopt;
    ClockRange limits{*history.saved.floor, *history.saved.ceiling};
    if (!history.now || !history.now->limits || !history.made) return limits;
    const ClockRange now = *history.now->limits;
    if (history.broke_off) return now == limits ? std::nullopt : std::optional{limits};
    if (!history.made->clock) return limits;
    if (now.ceiling != history.made->clock) limits.ceiling = now.ceiling;
    limits.floor = std::min(now.floor == history.made->clock ? limits.floor : now.floor, limits.ceiling);
    return limits;
  }

  [[nodiscard]] tl::unexpected<ChangeFailure> no_exact_clock() const {
    const std::string instead = "use --lock-clocks base or max, which fix a clock that the driver picks";
    if (card_.attribute(limits_file).offered)
      return refuse(fmt::format("the {} has no determinism mode, and its overdrive takes no limits in MHz",
                                model_.name),
                    instead);
    return refuse(fmt::format("the {} has no determinism mode, and no overdrive here", model_.name),
                  instead + "; RDNA1 to RDNA3 take MHz once amdgpu.ppfeaturemask has the bit 0x4000");
  }

  [[nodiscard]] ChangeResult<Megahertz> choose_clock(Megahertz wanted, const ClockState& now) const {
    if (!now.overdrive || !now.limits) return no_exact_clock();
    const auto levels = parse_clock_levels(card_.text(card_.attribute("pp_dpm_sclk")).value_or(""));
    const Megahertz top = std::max(now.limits->ceiling, levels.value_or(*now.limits).ceiling);
    auto clock = within(wanted, now.overdrive->floor, now.overdrive->ceiling, "clock");
    if (clock && *clock <= top) return clock;
    // The lock is also a floor, and a floor that the chip cannot hold hangs it.
    return refuse(clock ? fmt::format("{} would overclock it", to_text(wanted)) : clock.error().error.what,
                  fmt::format("choose a clock from {:.0f} to {}", now.overdrive->floor.value,
                              to_text(std::min(top, now.overdrive->ceiling))));
  }

  [[nodiscard]] std::map<Megahertz, unsigned> memory_levels() const {
    return parse_numbered_levels(card_.text(card_.attribute(memory_levels_file)).value_or(""));
  }

  [[nodiscard]] ChangeResult<Megahertz> choose_memory_clock(Megahertz wanted) const {
    std::vector<Megahertz> steps;
    for (const auto& [clock, number] : memory_levels()) steps.push_back(clock);
    if (model_.is_apu || steps.empty())
      return refuse(model_.is_apu ? "its memory is the host's" : "the driver lists no memory clocks for it",
                    "run without --lock-memory-clocks");
    return nearest_step(wanted, steps, "memory clock");
  }

  const Card& card_;
  Model model_;
};

}  // namespace

std::unique_ptr<ClockProtocol> radeon_protocol(const Card& card, const Model& model) {
  return std::make_unique<RadeonProtocol>(card, model);
}

}  // namespace gputare::amd
