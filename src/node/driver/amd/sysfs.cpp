#include "node/driver/amd/sysfs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/settings.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare::amd {
namespace {

constexpr const char* power_state_file = "power/runtime_status";

SystemResult<std::string> read_now(const Attribute& attribute) {
  const DriverCall call{attribute.name};
  return attribute.kept_open ? attribute.kept_open->read(BootClock::now()) : read_attribute(attribute.file);
}

}  // namespace

SystemResult<std::string> read_bytes(const Path& file, const char* name) {
  const DriverCall call{name};
  return read_attribute(file);
}

SystemResult<std::string> read_text(const Path& folder, const char* name) {
  return read_bytes(folder / name, name).map([](const std::string& text) { return std::string{trim(text)}; });
}

SystemResult<> write_line(const Path& folder, const char* name, std::string_view line) {
  const DriverCall call{name};
  return write_attribute(folder / name, std::string{line} + '\n');
}

SystemResult<std::vector<std::string>> list_names(const Path& folder, const char* name) {
  const DriverCall call{name};
  return list_folder(folder);
}

bool has_file(const Path& folder, const char* name) {
  const DriverCall call{name};
  return file_exists(folder / name);
}

std::vector<int> numbered(const std::vector<std::string>& names, std::string_view prefix) {
  std::vector<int> numbers;
  for (const std::string_view name : names) {
    if (!name.starts_with(prefix)) continue;
    if (const auto number = parse_integer<int>(name.substr(prefix.size()))) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

Reading<std::uint64_t> parse_number(std::string_view text) {
  const auto number = parse_integer<std::uint64_t>(trim(text));
  if (!number) return Missing::garbled;
  return *number;
}

bool has_vanished(SystemError error) {
  return error.code == ENOENT || error.code == ENODEV || error.code == ESRCH;
}

Missing missing_for(SystemError error) {
  return error.code == EACCES || error.code == EPERM ? Missing::no_permission : Missing::failed;
}

Attribute polled(Attribute attribute, Seconds trust) {
  attribute.kept_open = std::make_shared<PolledAttribute>(attribute.file, trust);
  return attribute;
}

Card::Card(Path folder) : folder_(std::move(folder)) {
  const auto names = list_names(folder_ / "hwmon", "hwmon");
  if (!names) return;
  const auto numbers = numbered(*names, "hwmon");
  if (!numbers.empty()) hwmon_ = folder_ / fmt::format("hwmon/hwmon{}", numbers.front());
}

Attribute Card::attribute(const char* name) const { return {folder_ / name, name, has_file(folder_, name)}; }

Attribute Card::hwmon_attribute(const char* name) const {
  return {hwmon_ / name, name, !hwmon_.empty() && has_file(hwmon_, name)};
}

Reading<std::string> Card::bytes(const Attribute& attribute) const {
  if (!attribute.offered) return Missing::not_supported;
  auto content = read_now(attribute);
  if (!content) return why_missing(content.error());
  return std::move(*content);
}

Reading<std::string> Card::text(const Attribute& attribute) const {
  return bytes(attribute).map([](const std::string& content) { return std::string{trim(content)}; });
}

Reading<double> Card::number(const Attribute& attribute) const {
  const auto content = text(attribute);
  if (!content) return content.error();
  const auto value = parse_integer<std::int64_t>(*content);
  if (!value) return Missing::garbled;
  return static_cast<double>(*value);
}

Reading<Watts> Card::microwatts(const Attribute& attribute) const {
  return quantity(attribute, 1e6, Watts{0}, Watts{20'000});
}

bool Card::is_asleep(const Attribute& state) const { return text(state).value_or("") == "suspended"; }

Attribute Card::power_state() const { return {folder_ / power_state_file, power_state_file, true}; }

bool Card::is_gone() const { return !has_file(folder_, "uevent"); }

Missing Card::why_missing(SystemError error) const {
  switch (error.code) {
    case EOPNOTSUPP: return Missing::not_supported;
    case EACCES: return Missing::no_permission;
    case ENODEV: return Missing::device_lost;
    case ENOENT: return is_gone() ? Missing::device_lost : Missing::failed;
    // Up to Linux 6.17 the driver says EPERM where it later says EBUSY. Neither is about privilege.
    case EPERM:
    case EBUSY: {
      const auto status = read_text(folder_, power_state_file);
      const bool dozing = status == "suspended" || status == "suspending" || status == "resuming";
      if (dozing) return Missing::asleep;
      // Firmware that is merely busy gives EBUSY too. A reset also refuses what needs no firmware.
      return read_text(folder_, level_file) ? Missing::failed : Missing::resetting;
    }
    default: return Missing::failed;
  }
}

}  // namespace gputare::amd
