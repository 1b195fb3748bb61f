#include "node/driver/amd/settings.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

/// Partition modes are named SPX, CPX, NPS1, NPS4 and the like.
bool is_partition_mode(std::string_view word) {
  return (word.size() == 3 && word.ends_with("PX")) || (word.size() == 4 && word.starts_with("NPS"));
}

/// A setting is seldom read, and a snapshot just after a change must see it.
Attribute kept_open(Attribute attribute) { return polled(std::move(attribute), 0s); }

std::string advice_for(SystemError error) {
  switch (error.code) {
    case EACCES:
      return ::geteuid() == 0
                 ? "this root is not the host's, or a virtual machine's host keeps the controls: "
                   "lock from the host"
                 : "changing settings needs root: run gputare with sudo";
    case EROFS: return "/sys is read-only here, as in any container without --privileged: lock from the host";
    case EPERM:
    case EBUSY: return "the GPU is being reset: try again when it is back";
    case EINVAL: return "the driver or the firmware refused it: see dmesg, or run without this setting";
    case ENOENT: return "run without this setting";
    default: return "see dmesg";
  }
}

}  // namespace

bool is_performance_level(std::string_view word) {
  constexpr auto levels = std::to_array<std::string_view>(
      {"auto", "low", "high", "manual", "perf_determinism", "profile_standard", "profile_min_sclk",
       "profile_min_mclk", "profile_peak"});
  return std::ranges::find(levels, word) != levels.end();
}

Settings::Settings(const Card& card, Reading<Megahertz> default_ceiling)
    : card_(card),
      default_ceiling_(default_ceiling),
      power_state_(kept_open(card.power_state())),
      level_(kept_open(card.attribute(level_file))),
      limits_(kept_open(card.attribute(limits_file))),
      power_limit_(kept_open(card.hwmon_attribute("power1_cap"))),
      default_power_limit_(kept_open(card.hwmon_attribute("power1_cap_default"))),
      compute_partition_(kept_open(card.attribute("current_compute_partition"))),
      memory_partition_(kept_open(card.attribute("current_memory_partition"))) {}

std::vector<Setting> Settings::read() const {
  std::vector<Setting> settings;
  if (card_.is_asleep(power_state_)) return settings;

  if (const auto level = card_.text(level_); level && is_performance_level(*level))
    settings.push_back({level_setting, *level, "auto"});

  if (const auto limits = parse_clock_limits(card_.text(limits_).value_or(""))) {
    settings.push_back({ceiling_setting, to_text(limits->ceiling)});
    if (default_ceiling_) settings.back().default_value = to_text(*default_ceiling_);
  }

  // The second die of an MI250 shows a limit of 0.
  if (const auto limit = card_.microwatts(power_limit_); limit && *limit > Watts{0}) {
    settings.push_back(setting_of(power_limit_setting, *limit));
    if (const auto usual = card_.microwatts(default_power_limit_); usual && *usual > Watts{0})
      settings.back().default_value = to_text(*usual);
  }

  if (const auto mode = card_.text(compute_partition_); mode && is_partition_mode(*mode))
    settings.push_back({"compute-partition", *mode, "SPX"});
  if (const auto mode = card_.text(memory_partition_); mode && is_partition_mode(*mode))
    settings.push_back({"memory-partition", *mode, "NPS1"});
  return settings;
}

ChangeResult<std::string> read_control(const Card& card, const Attribute& attribute) {
  const auto text = read_bytes(attribute.file, attribute.name);
  if (text) return std::string{trim(*text)};
  if (card.why_missing(text.error()) == Missing::asleep)
    return refuse("it is asleep, so its settings cannot be read and saved",
                  "keep it awake with " + shell_command(Writes{{{card.folder() / "power/control"}, "on"}}));
  return refuse(fmt::format("cannot read {}: {}", attribute.file.string(), text.error().text()),
                advice_for(text.error()));
}

ChangeResult<> write_controls(std::span<const Write> writes) {
  bool changed = false;
  for (const auto& [attribute, line] : writes) {
    if (const auto written = write_line(attribute.file.parent_path(), attribute.name, line); !written) {
      const SystemError error = written.error();
      return tl::make_unexpected(ChangeFailure{
          .error = {fmt::format("cannot write '{}' to {}: {}", line, attribute.file.string(), error.text()),
                    advice_for(error)},
          .changed = changed,
          .denied = error.code == EACCES || error.code == EROFS});
    }
    changed = true;
  }
  return {};
}

std::string shell_command(std::span<const Write> writes) {
  std::vector<std::string> commands;
  for (const auto& [attribute, line] : writes)
    commands.push_back(fmt::format("{} | {}", shell_words(std::array<std::string, 2>{"echo", line}),
                                   shell_words(std::array<std::string, 3>{"sudo", "tee", attribute.file})));
  return join(commands, " && ");
}

tl::unexpected<ChangeFailure> did_not_take(const std::string& written, const std::string& read) {
  return tl::make_unexpected(
      ChangeFailure{.error = {fmt::format("the driver took {}, but it reads back as {}", written, read),
                              "see dmesg; a virtual machine's host may not let it change settings"},
                    .changed = true});
}

}  // namespace gputare::amd
