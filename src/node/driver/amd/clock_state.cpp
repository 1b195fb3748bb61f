#include "node/driver/amd/clock_state.hpp"

#include <fmt/format.h>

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

}  // namespace gputare::amd
