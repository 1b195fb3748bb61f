#include "record/folders.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace gputare {
namespace {

std::optional<Path> newest_in(const Path& folder) {
  const auto names = list_folder(folder);
  if (!names) return std::nullopt;
  std::optional<std::pair<std::filesystem::file_time_type, Path>> newest;
  for (const auto& name : *names) {
    if (!name.ends_with(record_extension)) continue;
    std::error_code unreadable;
    const std::pair record{std::filesystem::last_write_time(folder / name, unreadable), folder / name};
    if (!unreadable && (!newest || record > *newest)) newest = record;
  }
  return newest ? std::optional{newest->second} : std::nullopt;
}

}  // namespace

std::vector<Path> default_record_folders() {
  std::vector<Path> folders{"gputare-runs"};
  if (const auto state = environment_variable("XDG_STATE_HOME"); state && !state->empty()) {
    folders.push_back(Path{*state} / "gputare/runs");
  } else if (const auto home = environment_variable("HOME"); home && !home->empty()) {
    folders.push_back(Path{*home} / ".local/state/gputare/runs");
  }
  folders.push_back(temporary_folder() / fmt::format("gputare-runs-{}", ::geteuid()));
  return folders;
}

Result<Path> newest_record() {
  const auto folders = default_record_folders();
  for (const auto& folder : folders) {
    if (const auto record = newest_in(folder)) return *record;
    // A run in a folder that can be written never falls back, so a record elsewhere is another project's.
    if (&folder == folders.data() && ::access(file_exists(folder) ? folder.c_str() : ".", W_OK) == 0) break;
  }
  return fail("there is no record in ./gputare-runs",
              "name one, as in gputare report FILE, or make one with gputare run -- COMMAND");
}

}  // namespace gputare
