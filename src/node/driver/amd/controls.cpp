#include "node/driver/amd/controls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/quantity_text.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

Reading<Watts> read_watts(const Card& card, const char* name) {
  return card.microwatts(card.hwmon_attribute(name));
}

bool moves_clocks(const GpuSettings& settings) { return settings.locks_clock() || settings.memory_clock; }

tl::unexpected<ChangeFailure> no_sudo_route() {
  return deny("an AMD GPU is set through files in /sys, which a sudo rule for nvidia-smi does not reach",
              "run gputare itself with sudo, or have gputare daemon started");
}

}  // namespace

PowerCap::PowerCap(const Card& card, std::optional<Path> previous_die)
    : card_(card), cap_(card.hwmon_attribute("power1_cap")) {
  if (previous_die) previous_die_.emplace(std::move(*previous_die));
}

bool PowerCap::is_second_die() const {
  return previous_die_ && card_.microwatts(cap_).value_or(Watts{cap_.offered ? 1.0 : 0.0}) == Watts{0};
}

Writes PowerCap::writes_for(Watts limit) const { return {{cap_, fmt::format("{:.0f}", limit.value * 1e6)}}; }

ChangeResult<> PowerCap::plan(Watts wanted, SettingsPlan& plan) const {
  const bool second_die = is_second_die();
  const Card& capped_die = second_die ? *previous_die_ : card_;
  const auto now = read_watts(capped_die, "power1_cap");
  if (now.is(Missing::not_supported) || now == Reading<Watts>{Watts{0}})
    return refuse("it has no power limit that can be set", "run without --power-limit");
  if (!now) {
    const auto text = read_control(capped_die, capped_die.hwmon_attribute("power1_cap"));
    return text ? refuse("its power limit is garbled", "see dmesg") : tl::make_unexpected(text.error());
  }
  const auto highest = read_watts(capped_die, "power1_cap_max");
  if (!highest)
    return refuse("the driver does not give its power limit's range", "run without --power-limit");
  // The driver cuts a limit to whole watts, and takes 0 for "no change".
  const Watts lowest = std::max(Watts{1}, read_watts(capped_die, "power1_cap_min").value_or(Watts{1}));
  return within(wanted, lowest, *highest).map([&](Watts limit) {
    plan.settings.power_limit = limit;
    if (second_die) return;
    plan.undo.power_limit = *now;
    plan.changed_settings.emplace_back(power_limit_setting);
    plan.mend += (plan.mend.empty() ? "" : "; ") + shell_command(writes_for(*now));
  });
}

ChangeResult<> PowerCap::set(Watts limit) const {
  const Reading<Watts> whole = Watts{std::floor(limit.value)};
  if (is_second_die()) {
    if (read_watts(*previous_die_, "power1_cap") == whole) return {};
    return refuse("it is the second die of a board, and the first holds the power limit of both",
                  "name both dies in --gpus, the first one first");
  }
  return write_controls(writes_for(limit)).and_then([&]() -> ChangeResult<> {
    const auto now = card_.microwatts(cap_);
    if (now == whole) return {};
    return did_not_take("the power limit " + to_text(limit),
                        now ? to_text(*now) : std::string{name_of(now.error())});
  });
}

void PowerCap::restore(std::optional<Watts> target, std::optional<Watts> ours,
                       ChangeResult<>& outcome) const {
  const auto now = card_.microwatts(cap_);
  if (!cap_.offered || now == Reading<Watts>{Watts{0}} || (now && ours && *now != *ours)) return;
  if (const auto usual = read_watts(card_, "power1_cap_default"); usual && !target) target = *usual;
  if (!target) {
    // Older drivers name no default.
    if (ours)
      add_restore_failure(outcome, {{"neither its earlier nor its default power limit is known", {}}},
                          "write the limit in microwatts to " + cap_.file.string());
    return;
  }
  if (now && *now == *target) return;
  if (const auto done = set(*target); !done)
    add_restore_failure(outcome, done.error(), shell_command(writes_for(*target)));
}

Controls::Controls(const Card& card, const Model& model, const Reading<Megahertz>& top_clock,
                   std::optional<Path> previous_die)
    : card_(card),
      protocol_(model.family == Family::other ? radeon_protocol(card, model)
                                              : instinct_protocol(card, top_clock)),
      power_cap_(card, std::move(previous_die)) {}

ChangeResult<SettingsPlan> Controls::plan_clocks(const GpuSettings& wanted) const {
  if (!moves_clocks(wanted)) return SettingsPlan{};
  return read_clock_state(card_).and_then(
      [&](const ClockState& now) { return protocol_->plan(wanted, now); });
}

ChangeResult<SettingsPlan> Controls::plan(const GpuSettings& wanted, Setter setter) const {
  if (wanted.vboost) return refuse("vboost is a setting of NVIDIA's GPUs", "run without --vboost");
  auto plan = plan_clocks(wanted);
  if (plan && wanted.power_limit)
    if (const auto planned = power_cap_.plan(*wanted.power_limit, *plan); !planned)
      return tl::make_unexpected(planned.error());
  if (plan && setter == Setter::sudo) return no_sudo_route();
  return plan;
}

ChangeResult<> Controls::set_clocks(const GpuSettings& planned) const {
  if (!moves_clocks(planned)) return {};
  return read_clock_state(card_)
      .and_then([&](const ClockState& now) { return protocol_->way_to(planned, now); })
      .and_then([&](const ClockTarget& target) { return reach(card_, target); });
}

ChangeResult<> Controls::apply(const SettingsPlan& plan, Setter setter) {
  if (setter == Setter::sudo) return no_sudo_route();
  auto made = plan.settings.power_limit ? power_cap_.set(*plan.settings.power_limit) : ChangeResult<>{};
  if (made) {
    made = set_clocks(plan.settings);
    if (!made && plan.undo.power_limit) made.error().changed = true;
  }
  broke_off_ = !made && made.error().changed;
  return made;
}

void Controls::restore_clocks(const Restoration& restoration, bool broke_off, ChangeResult<>& outcome) const {
  const Attribute level = card_.attribute(level_file);
  if (!restoration.made && !level.offered && !card_.is_gone()) return;
  ClockHistory history{
      .made = restoration.made, .saved = restoration.undo.value_or(SettingsUndo{}), .broke_off = broke_off};
  // The undo may come from a journal on disk, and is written with privilege.
  if (!is_performance_level(history.saved.performance_level.value_or(automatic_level))) history.saved = {};
  if (const auto now = read_clock_state(card_)) history.now = *now;

  const auto target = protocol_->way_back(history);
  if (const auto reached = target ? reach(card_, *target) : ChangeResult<>{}; !reached) {
    add_restore_failure(outcome, reached.error(), shell_command(target->writes));
    // Limits that cannot be replayed need not keep the level from coming back.
    static_cast<void>(write_controls(Writes{{level, target->level}}));
    return;
  }

  const bool left_to_another = !target && history.now && history.now->level != automatic_level;
  if (history.saved.performance_level || left_to_another) return;
  const auto baseline = plan_clocks(restoration.baseline).and_then([&](const SettingsPlan& plan) {
    return set_clocks(plan.settings);
  });
  if (baseline) return;
  ChangeFailure failure = baseline.error();
  failure.error.what = fmt::format("its clocks were reset, since the baseline of {} was refused: {}",
                                   to_text(restoration.baseline), failure.error.what);
  add_restore_failure(outcome, std::move(failure), "correct [baseline] in the config file");
}

ChangeResult<> Controls::restore(const Restoration& restoration, Setter setter) {
  if (setter == Setter::sudo) return no_sudo_route();
  const bool broke_off = std::exchange(broke_off_, false);
  const auto& made = restoration.made;
  ChangeResult<> outcome;
  if (!made || moves_clocks(*made)) restore_clocks(restoration, broke_off, outcome);
  if (!made || made->power_limit) {
    const auto saved = restoration.undo.value_or(SettingsUndo{}).power_limit;
    power_cap_.restore(saved ? saved : restoration.baseline.power_limit,
                       made && !broke_off ? made->power_limit : std::nullopt, outcome);
  }
  return outcome;
}

}  // namespace gputare::amd
