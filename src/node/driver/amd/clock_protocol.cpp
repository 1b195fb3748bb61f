#include "node/driver/amd/clock_protocol.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

ChangeResult<> verify(const Card& card, const ClockTarget& target) {
  const auto level = read_control(card, card.attribute(level_file));
  if (!level) return tl::make_unexpected(level.error());
  if (*level != target.level) return did_not_take("the level " + target.level, printable(*level));
  if (!target.ceiling) return {};

  const auto table = read_control(card, card.attribute(limits_file));
  if (!table) return tl::make_unexpected(table.error());
  // A copy of sysfs in plain files only stores what is written. The samples still judge the clock.
  if (*table == "c") return {};
  const auto limits = parse_clock_limits(*table);
  if (!limits || limits->ceiling != *target.ceiling)
    return did_not_take("the ceiling " + to_text(*target.ceiling),
                        limits ? to_text(limits->ceiling) : "no table of clocks");
  if (target.floor && limits->floor != *target.floor)
    return did_not_take("the floor " + to_text(*target.floor), to_text(limits->floor));
  return {};
}

bool keeps_limits(std::string_view level) { return level == determinism_level || level == manual_level; }

class InstinctProtocol final : public ClockProtocol {
 public:
  InstinctProtocol(const Card& card, Reading<Megahertz> top_clock) : card_(card), top_clock_(top_clock) {}

  [[nodiscard]] ChangeResult<SettingsPlan> plan(const GpuSettings& wanted,
                                                const ClockState& now) const override {
    if (wanted.memory_clock)
      return refuse(
          "an Instinct's memory clock has no floor to lock it with, and its ceiling upsets determinism mode",
          "run without --lock-memory-clocks");
    if (wanted.named_clock == NamedClock::base)
      return refuse("amdgpu names no base clock for an Instinct",
                    "give --lock-clocks a figure in MHz, or max");
    const auto range = hardware_range(now);
    if (!range || !card_.attribute(limits_file).offered || (!now.limits && keeps_limits(now.level)))
      return refuse(
          fmt::format("{} does not give its range of clocks", (card_.folder() / limits_file).string()),
          "run without --lock-clocks");

    return within(wanted.clock.value_or(range->ceiling), range->floor, range->ceiling, "clock")
        .map([&](Megahertz clock) {
          SettingsPlan plan{{clock, wanted.named_clock}, {now.level}, {level_setting, ceiling_setting}};
          if (now.limits) plan.undo = {now.level, now.limits->floor, now.limits->ceiling};
          plan.mend = shell_command(saved_target(plan.undo).writes);
          return plan;
        });
  }

  [[nodiscard]] ChangeResult<ClockTarget> way_to(const GpuSettings& planned,
                                                 const ClockState& /*now*/) const override {
    return with_writes({.level = determinism_level, .ceiling = planned.clock});
  }

  [[nodiscard]] std::optional<ClockTarget> way_back(const ClockHistory& history) const override {
    ClockTarget target = saved_target(history.saved);
    if (history.now && (is_at(*history.now, target) || is_anothers(history))) return std::nullopt;
    return target;
  }

 private:
  // Never write `r` or `m`: in determinism mode an MI3xx then takes the memory clock for its ceiling. Always
  // write `s` before `c`, since before Linux 6.16 a value that was staged earlier survives `auto`.
  [[nodiscard]] ClockTarget with_writes(ClockTarget target) const {
    target.writes = {{card_.attribute(level_file), target.level}};
    if (!target.ceiling) return target;
    const Attribute limits = card_.attribute(limits_file);
    if (target.floor) target.writes.push_back({limits, fmt::format("s 0 {:.0f}", target.floor->value)});
    target.writes.push_back({limits, fmt::format("s 1 {:.0f}", target.ceiling->value)});
    target.writes.push_back({limits, "c"});
    return target;
  }

  /// Leaving determinism mode is what clears its ceiling, so only a level with limits has them replayed.
  [[nodiscard]] ClockTarget saved_target(const SettingsUndo& undo) const {
    ClockTarget target{undo.performance_level.value_or(automatic_level)};
    if (keeps_limits(target.level)) target.ceiling = undo.ceiling;
    if (target.level == manual_level && target.ceiling) target.floor = undo.floor;
    return with_writes(std::move(target));
  }

  static bool is_at(const ClockState& now, const ClockTarget& target) {
    if (now.level != target.level) return false;
    return !target.ceiling ||
           (now.limits &&
            *now.limits == ClockRange{target.floor.value_or(now.limits->floor), *target.ceiling});
  }

  /// Whether somebody else has set the clocks since. Half-way through a lock or a restore, the level is
  /// gputare's or the saved one, and the ceiling may be the hardware's.
  [[nodiscard]] bool is_anothers(const ClockHistory& history) const {
    const ClockState& now = *history.now;
    if (!history.made || history.broke_off) return false;
    if (now.level != determinism_level && now.level != history.saved.performance_level) return true;
    if (!now.limits || !top_clock_) return false;
    const Megahertz ceiling = now.limits->ceiling;
    return ceiling != history.made->clock && ceiling != history.saved.ceiling && ceiling != *top_clock_;
  }

  /// The limits in force may be someone's lock, and on some drivers the list of levels follows them.
  [[nodiscard]] std::optional<ClockRange> hardware_range(const ClockState& now) const {
    auto range = parse_clock_levels(card_.text(card_.attribute("pp_dpm_sclk")).value_or(""));
    if (now.limits && (!range || now.level == automatic_level)) range = now.limits;
    if (range && top_clock_ && now.level != automatic_level) range->ceiling = *top_clock_;
    return range;
  }

  const Card& card_;
  Reading<Megahertz> top_clock_;
};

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

ChangeResult<ClockState> read_clock_state(const Card& card) {
  const Attribute level_attribute = card.attribute(level_file);
  const auto level = read_control(card, level_attribute);
  if (!level) return tl::make_unexpected(level.error());
  if (!is_performance_level(*level))
    return refuse(fmt::format("{} is garbled, so the present setting could not be put back",
                              level_attribute.file.string()),
                  "run without locking clocks");
  const Attribute limits = card.attribute(limits_file);
  if (!limits.offered) return ClockState{*level};
  return read_control(card, limits).map([&](const std::string& table) {
    return ClockState{*level, parse_clock_limits(table), parse_overdrive_range(table)};
  });
}

ChangeResult<> reach(const Card& card, const ClockTarget& target) {
  return write_controls(target.writes).and_then([&] {
    return verify(card, target).map_error([](ChangeFailure failure) {
      failure.changed = true;
      return failure;
    });
  });
}

std::unique_ptr<ClockProtocol> instinct_protocol(const Card& card, Reading<Megahertz> top_clock) {
  return std::make_unique<InstinctProtocol>(card, top_clock);
}

std::unique_ptr<ClockProtocol> radeon_protocol(const Card& card, const Model& model) {
  return std::make_unique<RadeonProtocol>(card, model);
}

}  // namespace gputare::amd
