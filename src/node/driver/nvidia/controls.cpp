#include "node/driver/nvidia/controls.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <ranges>
#include <utility>

#include "node/driver/changing.hpp"
#include "node/driver/nvidia/plan.hpp"
#include "node/driver/nvidia/smi.hpp"

namespace gputare::nvidia {
namespace {

bool is_locked_clock(Control control) {
  return control == Control::clock || control == Control::memory_clock;
}

/// nvidia-smi takes a power limit in hundredths of a watt.
bool same_value(std::optional<double> first, std::optional<double> second) {
  return first && second && std::abs(*first - *second) < 0.02;
}

std::string value_text(Control control, double value) {
  if (control == Control::persistence) return value == 0 ? "off" : "on";
  return fmt::format("{:g}{}", value, control == Control::power_limit ? " W" : "");
}

/// What may have been changed, each with the value that gputare gave the control, if that is known.
std::vector<SettingChange> changes_to_undo(const Restoration& restoration) {
  const SettingsUndo undo = restoration.undo.value_or(SettingsUndo{});
  if (restoration.made) return changes_of(*restoration.made, undo);
  auto changes = changes_of({}, undo);
  for (const Control control : {Control::power_limit, Control::vboost, Control::memory_clock, Control::clock})
    changes.push_back({control});
  return changes;
}

}  // namespace

SetterResult<std::optional<double>> Controls::read(Control control) {
  if (is_locked_clock(control)) return std::nullopt;
  if (control == Control::vboost)
    return read_vboost(info_.uuid).map([](Slider slider) { return std::optional<double>{slider.value}; });
  const bool power = control == Control::power_limit;
  const auto number = gpu_.read(power ? gpu_.api().power_limit : gpu_.api().persistence_mode);
  if (number) return power ? *number / 1e3 : *number;
  const Error error{fmt::format("{} cannot be read ({})", describe(control), name_of(number.error())),
                    "see what `nvidia-smi -q` says"};
  return tl::make_unexpected(SetterFailure{{error}, number.is(Missing::not_supported)});
}

SetterResult<> Controls::call_setter(const SettingChange& change) const {
  const auto call = [&](const auto& function, auto... values) -> SetterResult<> {
    const nvml::Return code = function(gpu_.handle(), values...);
    if (code == nvml::success) return {};
    return setter_failure(change.control, code, describe_failure(function.name(), code), ::geteuid() == 0);
  };
  const nvml::Functions& api = gpu_.api();
  const double scale = change.control == Control::power_limit ? 1e3 : 1;
  const unsigned value =
      change.base ? nvml::base_clock : static_cast<unsigned>(std::lround(change.value.value_or(0) * scale));
  if (change.control == Control::persistence) return call(api.set_persistence_mode, value);
  if (change.control == Control::power_limit) return call(api.set_power_limit, value);
  const bool memory = change.control == Control::memory_clock;
  if (change.releases()) return call(memory ? api.reset_memory_clocks : api.reset_clocks);
  return call(memory ? api.lock_memory_clocks : api.lock_clocks, value, value);
}

SetterResult<> Controls::make(const SettingChange& change, Setter setter) {
  const bool by_smi = setter == Setter::sudo || change.control == Control::vboost;
  if (auto made = by_smi ? change_by_smi(change, info_.uuid, setter) : call_setter(change); !made)
    return made;

  // Where a GPU's memory is a NUMA node, turning persistence mode off voids its handle.
  if (change.control == Control::persistence && change.value == 0) gpu_.renew_handle(info_.uuid);
  const auto now = read(change.control);
  if (now && (!*now || same_value(*now, change.value))) return {};
  Error error =
      now ? Error{fmt::format("{} was set to {}, but reads back as {}", describe(change.control),
                              value_text(change.control, *change.value), value_text(change.control, **now)),
                  "see whether another service manages it, and what `sudo dmesg` says"}
          : now.error().failure.error;
  return tl::make_unexpected(SetterFailure{{.error = std::move(error), .changed = true}});
}

ChangeResult<> Controls::apply(const SettingsPlan& plan, Setter setter) {
  touched_.reset();
  std::vector<SettingChange> touched;
  for (const SettingChange& change : changes_of(plan.settings, plan.undo)) {
    const auto made = make(change, setter);
    if (made) {
      touched.push_back(change);
      continue;
    }
    ChangeFailure failure = made.error().failure;
    if (failure.changed) touched.push_back({change.control});
    failure.changed = !touched.empty();
    if (failure.changed) touched_ = std::move(touched);
    return tl::make_unexpected(std::move(failure));
  }
  return {};
}

SettingChange Controls::target_of(Control control, const Restoration& restoration) {
  SettingsUndo undo = restoration.undo.value_or(SettingsUndo{});
  const GpuSettings& baseline = restoration.baseline;
  if (!undo.vboost) undo.vboost = baseline.vboost;
  if (!undo.power_limit) undo.power_limit = baseline.power_limit;
  if (control == Control::power_limit && !undo.power_limit)
    if (const auto usual = from_milliwatts(gpu_.read(gpu_.api().default_power_limit)))
      undo.power_limit = *usual;
  return undo_of(control, undo);
}

SetterResult<> Controls::restore_value(const SettingChange& target, std::optional<double> ours,
                                       Setter setter) {
  const auto now = read(target.control);
  if (!now && now.error().unsupported) return tl::make_unexpected(now.error());
  if (now && (same_value(*now, target.value) || (ours && !same_value(*now, ours)))) return {};
  if (target.value) return make(target, setter);
  return tl::make_unexpected(SetterFailure{{{"its default power limit cannot be read", {}}}});
}

SetterResult<> Controls::restore_clock(Control control, const GpuSettings& baseline, Setter setter) {
  const GpuSettings wanted = control == Control::memory_clock
                                 ? GpuSettings{.memory_clock = baseline.memory_clock}
                                 : GpuSettings{.clock = baseline.clock, .named_clock = baseline.named_clock};
  std::optional<ChangeFailure> refused;
  if (wanted.any()) {
    const auto chosen = choose_clocks(gpu_, info_, wanted);
    const auto made = chosen ? make(changes_of(*chosen, {}).front(), setter)
                             : tl::make_unexpected(SetterFailure{chosen.error()});
    if (made) return {};
    refused = made.error().failure;
  }
  // Our lock must not stay even where the baseline is refused. A GPU that has no such lock has none left.
  if (auto released = make({control}, setter); !released)
    return released.error().unsupported ? SetterResult<>{} : released;
  if (!refused) return {};
  refused->error.what = fmt::format("{} was reset, since the baseline of {} was refused: {}",
                                    describe(control), to_text(wanted), refused->error.what);
  refused->changed = true;
  return tl::make_unexpected(SetterFailure{*refused});
}

ChangeResult<> Controls::restore(const Restoration& restoration, Setter setter) {
  const auto changes = std::exchange(touched_, std::nullopt).value_or(changes_to_undo(restoration));
  GpuSettings clocks = restoration.baseline;
  if (!clocks.locks_clock() && restoration.undo) clocks.clock = restoration.undo->locked_clock;
  ChangeResult<> outcome;
  for (const SettingChange& made : changes | std::views::reverse) {
    const SettingChange target = target_of(made.control, restoration);
    const auto done = is_locked_clock(made.control) ? restore_clock(made.control, clocks, setter)
                                                    : restore_value(target, made.value, setter);
    if (done || (done.error().unsupported && !restoration.made)) continue;
    const bool knows_how = target.value || is_locked_clock(made.control);
    add_restore_failure(
        outcome, done.error().failure,
        knows_how ? smi_command(target, info_.uuid) : "set the limit with `sudo nvidia-smi -pl`");
  }
  return outcome;
}

}  // namespace gputare::nvidia
