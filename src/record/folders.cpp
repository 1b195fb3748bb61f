#include "record/folders.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "record/reader.hpp"

namespace gputare {
namespace {

using Dated = std::pair<std::filesystem::file_time_type, Path>;

void add_records(const Path& folder, std::vector<Dated>& records) {
  const auto names = list_folder(folder);
  if (!names) return;
  for (const auto& name : *names) {
    const Path path = folder / name;
    const bool is_record = name.ends_with(record_extension);
    std::error_code unreadable;
    const auto time =
        std::filesystem::last_write_time(is_record ? path : path / experiment_index_name, unreadable);
    if (!unreadable) records.emplace_back(time, path);
  }
}

bool takes_new_files(const Path& folder) {
  return ::access(file_exists(folder) ? (folder / ".").c_str() : ".", W_OK) == 0;
}

bool is_someone_elses(const Path& folder) {
  struct stat status{};
  return ::lstat(folder.c_str(), &status) == 0 && status.st_uid != ::geteuid();
}

}  // namespace

std::string dated_name(std::string_view id) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&now, &parts));
  return fmt::format("{}-{}", stamp.data(), id.substr(0, 8));
}

bool is_experiment(const Path& path) { return file_exists(path / experiment_index_name); }

std::vector<Path> default_record_folders() {
  std::vector<Path> folders{"gputare-runs"};
  if (const auto state = environment_variable("XDG_STATE_HOME"); state && !state->empty()) {
    folders.push_back(Path{*state} / "gputare/runs");
  } else if (const auto home = environment_variable("HOME"); home && !home->empty()) {
    folders.push_back(Path{*home} / ".local/state/gputare/runs");
  }
  const Path temporary = temporary_folder() / fmt::format("gputare-runs-{}", ::geteuid());
  if (!is_someone_elses(temporary)) folders.push_back(temporary);
  return folders;
}

Result<Path> newest_record() {
  auto folders = default_record_folders();
  // A run that can write here never falls back, so then a record elsewhere is another project's.
  if (takes_new_files(folders.front())) folders.resize(1);
  std::vector<Dated> records;
  for (const auto& folder : folders) add_records(folder, records);
  if (!records.empty()) return std::ranges::max(records).second;
  return fail("there is no record in ./gputare-runs",
              "name one, as in gputare report FILE, or make one with gputare run -- COMMAND");
}

std::vector<Path> with_sibling_records(const Path& record) {
  const auto group_of = [](const Path& file) {
    return read_record_header(file).value_or(RunStarted{}).sibling_group;
  };
  const auto group = group_of(record);
  if (!group) return {record};
  std::vector<Dated> neighbours;
  add_records(record.parent_path(), neighbours);
  std::vector<Path> records{record};
  for (const auto& [time, file] : neighbours)
    if (file != record && group_of(file) == group) records.push_back(file);
  std::ranges::sort(records);
  return records;
}

}  // namespace gputare
