#include "node/driver/amd/sysfs.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/driver_call.hpp"

namespace gputare::amd {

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

}  // namespace gputare::amd
