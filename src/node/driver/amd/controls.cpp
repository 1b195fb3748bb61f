#include "node/driver/amd/controls.hpp"

#include <fmt/format.h>

#include <utility>

#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

bool moves_clocks(const GpuSettings& settings) { return settings.locks_clock() || settings.memory_clock; }

tl::unexpected<ChangeFailure> no_sudo_route() {
  return deny("an AMD GPU is set through files in /sys, which a sudo rule for nvidia-smi does not reach",
              "run gputare itself with sudo, or have gputare daemon started");
}

}  // namespace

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
