#include "record/codec/folders.hpp"

#include <fmt/format.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>
#include <tuple>

#include "base/text.hpp"
#include "record/codec/reader.hpp"

namespace gputare {
namespace {

using Dated = std::pair<std::filesystem::file_time_type, Path>;

void add_records(const Path& folder, std::vector<Dated>& records) {
  const auto names = list_folder(folder.empty() ? "." : folder);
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

/// Under sudo, files are made as the user who typed it.
uid_t file_owner() { return static_cast<uid_t>(::setfsuid(static_cast<uid_t>(-1))); }

bool is_someone_elses(const Path& folder) {
  struct stat status{};
  return ::lstat(folder.c_str(), &status) == 0 && status.st_uid != file_owner();
}

Path temporary_record_folder() { return temporary_folder() / fmt::format("gputare-runs-{}", file_owner()); }

bool is_inside(const Path& file, const Path& folder) {
  return file.lexically_normal().native().starts_with((folder / "").lexically_normal().native());
}

bool is_of_job(const Path& record, const std::string& job) {
  std::vector<Dated> runs;
  if (is_experiment(record)) add_records(record, runs);
  const auto header = read_record_header(runs.empty() ? record : runs.front().second);
  return header && (header->caller_job_id == job || header->job_id == job ||
                    (header->supervisor_step && header->supervisor_step->is_in_job(job)));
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
  const Path temporary = temporary_record_folder();
  if (!is_someone_elses(temporary)) folders.push_back(temporary);
  return folders;
}

SystemResult<mode_t> prepare_default_folder(const Path& file) {
  if (const Path shared = temporary_record_folder(); is_inside(file, shared)) {
    if (::mkdir(shared.c_str(), S_IRWXU) != 0 && errno != EEXIST) return last_error();
    if (is_someone_elses(shared)) return tl::make_unexpected(SystemError{EACCES});
    if (::chmod(shared.c_str(), S_IRWXU) != 0) return last_error();
    return S_IRUSR | S_IWUSR;
  }
  // If the folder cannot be written, the record's own error says so.
  const Path local = default_record_folders().front();
  if (is_inside(file, local) && !file_exists(local / ".gitignore"))
    std::ignore = replace_file(local / ".gitignore", "*\n");
  return DEFFILEMODE;
}

Result<Path> newest_record() {
  auto folders = default_record_folders();
  // A run that can write here never falls back, so then a record elsewhere is another project's.
  if (takes_new_files(folders.front())) folders.resize(1);
  std::vector<Dated> records;
  for (const auto& folder : folders) add_records(folder, records);
  std::ranges::sort(records, std::greater{});
  // Jobs that run side by side share the folder that they were submitted from.
  const auto job = environment_variable("SLURM_JOB_ID").value_or("");
  for (const auto& [time, record] : records)
    if (job.empty() || is_of_job(record, job)) return record;
  if (!records.empty())
    return fail(fmt::format("no record in ./gputare-runs is of this job, {}", printable(job)),
                "name one, as in gputare report FILE");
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
  // Tasks may each have a folder, as with --record rank$SLURM_PROCID/run.jsonl.
  const Path above = record.parent_path().parent_path();
  if (record.has_parent_path() && record.parent_path().filename() != ".")
    for (const auto& name : list_folder(above.empty() ? "." : above).value_or(std::vector<std::string>{}))
      if (name != record.parent_path().filename())
        neighbours.push_back({{}, above / name / record.filename()});
  std::vector<Path> records{record};
  for (const auto& [time, file] : neighbours)
    if (file != record && group_of(file) == group) records.push_back(file);
  std::ranges::sort(records);
  return records;
}

}  // namespace gputare
