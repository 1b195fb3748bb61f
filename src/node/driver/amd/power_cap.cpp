#include "node/driver/amd/power_cap.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

Reading<Watts> read_watts(const Card& card, const char* name) {
  return card.microwatts(card.hwmon_attribute(name));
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
  const Card& holder = second_die ? *previous_die_ : card_;
  const auto now = read_watts(holder, "power1_cap");
  if (now.is(Missing::not_supported) || now == Reading<Watts>{Watts{0}})
    return refuse("it has no power limit that can be set", "run without --power-limit");
  if (!now) {
    const auto text = read_control(holder, holder.hwmon_attribute("power1_cap"));
    return text ? refuse("its power limit is garbled", "see dmesg") : tl::make_unexpected(text.error());
  }
  const auto highest = read_watts(holder, "power1_cap_max");
  if (!highest)
    return refuse("the driver does not give its power limit's range", "run without --power-limit");
  // The driver cuts a limit to whole watts, and takes 0 for "no change".
  const Watts lowest = std::max(Watts{1}, read_watts(holder, "power1_cap_min").value_or(Watts{1}));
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

}  // namespace gputare::amd
