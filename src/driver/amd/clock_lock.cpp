#include "driver/amd/clock_lock.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "driver/amd/clock_tables.hpp"
#include "driver/amd/settings.hpp"
#include "driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

constexpr const char* determinism = "perf_determinism";
constexpr const char* commit = "c";
constexpr const char* run_unlocked = "run without --lock-clocks";

/// A state of the clock controls.
struct Target {
  std::string level;
  std::optional<Megahertz> floor;
  std::optional<Megahertz> ceiling;
};

struct Write {
  const char* file;
  std::string line;
};

bool keeps_limits(std::string_view level) { return level == determinism || level == "manual"; }

// Never `r` or `m`: in determinism mode an MI3xx then takes the memory clock for its ceiling. And always
// `s` before `c`, since before Linux 6.16 a value that was staged earlier survives `auto`.
std::vector<Write> writes_for(const Target& target) {
  std::vector<Write> writes{{level_file, target.level}};
  if (!target.ceiling) return writes;
  if (target.floor) writes.push_back({limits_file, fmt::format("s 0 {:.0f}", target.floor->value)});
  writes.push_back({limits_file, fmt::format("s 1 {:.0f}", target.ceiling->value)});
  writes.push_back({limits_file, commit});
  return writes;
}

/// Leaving determinism mode is what clears its ceiling, so only a level with limits has them replayed.
Target target_of(const SettingsUndo& undo) {
  Target target{undo.performance_level.value_or("auto")};
  if (keeps_limits(target.level)) target.ceiling = undo.ceiling;
  if (target.level == "manual" && target.ceiling) target.floor = undo.floor;
  return target;
}

std::string shell_command(const Card& card, const Target& target) {
  std::vector<std::string> commands;
  for (const auto& [file, line] : writes_for(target))
    commands.push_back(
        fmt::format("{} | {}", shell_words(std::array<std::string, 2>{"echo", line}),
                    shell_words(std::array<std::string, 3>{"sudo", "tee", card.folder() / file})));
  return join(commands, " && ");
}

std::string advice_for(SystemError error) {
  switch (error.code) {
    case EACCES: return "setting clocks needs root: use sudo, or run without --lock-clocks";
    case EROFS: return "/sys is read-only here, as in most containers: lock the clock from the host";
    case EPERM:
    case EBUSY: return "the GPU is being reset: try again when it is back";
    case EINVAL: return "the driver or the firmware refused it: see dmesg, or run without --lock-clocks";
    default: return "see dmesg";
  }
}

Result<std::string> read_control(const Card& card, const char* file) {
  auto text = read_text(card.folder(), file);
  if (text) return std::move(*text);
  return fail(fmt::format("cannot read {}: {}", (card.folder() / file).string(), text.error().text()),
              text.error().code == ENOENT ? run_unlocked : advice_for(text.error()));
}

Result<> verify(const Card& card, const Target& target) {
  const auto level = read_control(card, level_file);
  if (!level) return fail(level.error());
  if (*level != target.level)
    return fail(
        fmt::format("the driver took the level {}, but it reads back as {}", target.level, printable(*level)),
        "see dmesg; a virtual machine's host may not let it set clocks");
  if (!target.ceiling) return {};

  const auto table = read_control(card, limits_file);
  if (!table) return fail(table.error());
  // A copy of sysfs in plain files only stores what is written. The samples still judge the clock.
  if (*table == commit) return {};
  const auto limits = parse_clock_limits(*table);
  if (limits && limits->ceiling == *target.ceiling && limits->floor == target.floor.value_or(limits->floor))
    return {};
  return fail(fmt::format("the driver took the ceiling {}, but it reads back as {}", to_text(*target.ceiling),
                          limits ? to_text(limits->ceiling) : "no table of clocks"),
              "see dmesg; a virtual machine's host may not let it set clocks");
}

ChangeResult<> reach(const Card& card, const Target& target) {
  bool changed = false;
  for (const auto& [file, line] : writes_for(target)) {
    if (const auto written = write_line(card.folder(), file, line); !written) {
      const Error error{fmt::format("cannot write '{}' to {}: {}", line, (card.folder() / file).string(),
                                    written.error().text()),
                        advice_for(written.error())};
      return tl::make_unexpected(ChangeFailure{error, changed});
    }
    changed = true;
  }
  return verify(card, target).map_error([](Error error) { return ChangeFailure{std::move(error), true}; });
}

/// The limits in force may be someone's lock, and on some drivers the list of levels follows them.
std::optional<ClockRange> hardware_range(const Card& card, const Reading<Megahertz>& top_clock,
                                         const SettingsUndo& now) {
  auto range = parse_clock_levels(read_text(card.folder(), "pp_dpm_sclk").value_or(""));
  if (now.floor && now.ceiling && (!range || now.performance_level == "auto"))
    range = ClockRange{*now.floor, *now.ceiling};
  if (range && top_clock && now.performance_level != "auto") range->ceiling = *top_clock;
  return range;
}

Result<SettingsUndo> save_controls(const Card& card) {
  const auto level = read_control(card, level_file);
  if (!level) return fail(level.error());
  const auto table = read_control(card, limits_file);
  if (!table) return fail(table.error());
  const auto limits = parse_clock_limits(*table);
  if (!is_performance_level(*level) || (!limits && keeps_limits(*level)))
    return fail(
        fmt::format("{} is garbled, so the present setting could not be put back",
                    (card.folder() / (is_performance_level(*level) ? limits_file : level_file)).string()),
        run_unlocked);
  if (!limits) return SettingsUndo{*level};
  return SettingsUndo{*level, limits->floor, limits->ceiling};
}

}  // namespace

Result<SettingsPlan> plan_ceiling(const Card& card, const Model& model, const Reading<Megahertz>& top_clock,
                                  Megahertz clock) {
  if (model.family == Family::other)
    return fail(
        fmt::format("the {} has no determinism mode, which only Instinct MI200 and later have", model.name),
        run_unlocked);
  const auto undo = save_controls(card);
  if (!undo) return fail(undo.error());
  const auto range = hardware_range(card, top_clock, *undo);
  if (!range) return fail("the driver does not give its range of clocks", run_unlocked);

  const Megahertz whole{std::round(clock.value)};
  if (whole < range->floor || whole > range->ceiling)
    return fail(fmt::format("{} is outside its range of {:.0f} to {}", to_text(clock), range->floor.value,
                            to_text(range->ceiling)),
                "choose a clock in that range");
  return SettingsPlan{
      {.clock = whole}, *undo, {level_setting, ceiling_setting}, shell_command(card, target_of(*undo))};
}

ChangeResult<> set_ceiling(const Card& card, Megahertz clock) {
  return reach(card, {.level = determinism, .ceiling = clock});
}

Result<> restore_ceiling(const Card& card, const SettingsUndo& undo) {
  const Target target = target_of(undo);
  // The undo may come from a journal on disk, and is written with privilege.
  if (!is_performance_level(target.level))
    return fail(fmt::format("'{}' is no performance level", printable(target.level)),
                shell_command(card, {"auto"}));
  const auto reached = reach(card, target);
  if (!reached) return fail(reached.error().error.what, shell_command(card, target));
  return {};
}

}  // namespace gputare::amd
