#include "commands/slurm_hooks/mapping_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/json_limits.hpp"
#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "output/json.hpp"

namespace gputare::hooks {
namespace {

/// A folder of small files that an exporter reads, locked against other jobs' hooks. gputare's own files in
/// it have names that begin with a dot, which every exporter skips.
class MappingFolder {
 public:
  /// Locks the folder, and creates it if it is missing.
  static Result<MappingFolder> hold(const Path& folder, Time deadline);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Returns an empty text if there is no such plain file.
  [[nodiscard]] std::string read(const std::string& name) const;
  /// Replaces the file at once, so that the exporter sees the old text or the new. The file is readable
  /// whatever the umask.
  [[nodiscard]] Result<> write(const std::string& name, std::string_view text) const;
  [[nodiscard]] Result<> remove(const std::string& name) const;

 private:
  MappingFolder(Path folder, UniqueFd lock) : folder_(std::move(folder)), lock_(std::move(lock)) {}

  Path folder_;
  UniqueFd lock_;
};

constexpr std::size_t largest_mapping_file = std::size_t{1} << 20U;

tl::unexpected<Error> cannot(const char* action, const Path& path, SystemError cause) {
  return failed_to(action + (" " + path.native()),
                   {cause.text(), "check the folder that the exporter reads"});
}

Result<MappingFolder> MappingFolder::hold(const Path& folder, Time deadline) {
  const mode_t mask = ::umask(022);
  std::error_code unmade;
  std::filesystem::create_directories(folder, unmade);
  ::umask(mask);
  if (unmade) return cannot("make", folder, {unmade.value()});

  // The lock is on a private file, since any user could flock the folder itself.
  UniqueFd lock{::open((folder / ".gputare.lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
  if (!lock) return cannot("write in", folder, {errno});
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return cannot("lock", folder, {errno});
    if (BootClock::now() >= deadline)
      return failed_to("write in " + folder.native(),
                       {"another process holds its .gputare.lock", "look for a hook that is stopped"});
    std::this_thread::sleep_for(2ms);
  }
  return MappingFolder{folder, std::move(lock)};
}

std::vector<std::string> MappingFolder::names() const {
  return list_folder(folder_).value_or(std::vector<std::string>{});
}

std::string MappingFolder::read(const std::string& name) const {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(folder_ / name, absent))) return "";
  return read_file(folder_ / name, largest_mapping_file).value_or("");
}

Result<> MappingFolder::write(const std::string& name, std::string_view text) const {
  const Path draft = folder_ / ".gputare.draft";
  ::unlink(draft.c_str());
  const UniqueFd file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  SystemResult<> written =
      file && ::fchmod(file.get(), 0644) == 0 ? write_all(file.get(), text) : last_error();
  if (written && ::rename(draft.c_str(), (folder_ / name).c_str()) != 0) written = last_error();
  if (written) return {};
  ::unlink(draft.c_str());
  return cannot("write", folder_ / name, written.error());
}

Result<> MappingFolder::remove(const std::string& name) const {
  if (::unlink((folder_ / name).c_str()) == 0 || errno == ENOENT) return {};
  return cannot("remove", folder_ / name, last_error().value());
}

// dcgm-exporter reads one job from each line. It fails on a file that vanishes while it reads, so no file is
// ever removed.

std::string other_jobs_lines(std::string_view text, const Job& job) {
  std::string kept;
  for (const auto line : split(text, '\n'))
    if (!line.empty() && line != job.id) kept.append(line).append("\n");
  return kept;
}

Result<> add_line(const MappingFolder& folder, const std::string& name, const Job& job) {
  return folder.write(name, other_jobs_lines(folder.read(name), job) + job.id + '\n');
}

Result<> drop_line(const MappingFolder& folder, const std::string& name, const Job& job) {
  const auto text = folder.read(name);
  if (std::ranges::count(split(text, '\n'), job.id) == 0) return {};
  return folder.write(name, other_jobs_lines(text, job));
}

// AMD's exporter and Jobstats know only one job for each GPU, so the job that started last is shown. Each job
// also keeps a copy of its entry, ".NAME.job-ID", to be shown again when the later job has ended.

std::string copy_of(const std::string& name, std::string_view job) {
  return fmt::format(".{}.job-{}", name, job);
}

Result<> show(const MappingFolder& folder, const std::string& name, const Job& job, const std::string& text) {
  return folder.write(copy_of(name, job.id), text).and_then([&] { return folder.write(name, text); });
}

Result<> show_another(const MappingFolder& folder, const std::string& name, const Job& job) {
  const auto prefix = copy_of(name, "");
  std::optional<std::uint64_t> latest;
  for (const auto& file : folder.names())
    if (file.starts_with(prefix) && file != prefix + job.id)
      latest = std::max(latest, parse_integer<std::uint64_t>(file.substr(prefix.size())));
  // AMD's exporter forgets a job only when its file is deleted.
  return latest ? folder.write(name, folder.read(prefix + std::to_string(*latest))) : folder.remove(name);
}

// The exporter gives the job to every GPU that the file lists, which would undo a sharing job's entry.
Result<> add_amd_entry(const MappingFolder& folder, const std::string& name, const Job& job) {
  std::vector<std::string> numbers;
  for (const auto& entry : job.gpus)
    if (entry.number) numbers.push_back(std::to_string(*entry.number));
  const output::Json entry{{"SLURM_JOB_ID", job.id},
                           {"SLURM_JOB_USER", job.user},
                           {"SLURM_JOB_PARTITION", job.partition},
                           {"SLURM_CLUSTER_NAME", job.cluster},
                           {"SLURM_JOB_GPUS", join(numbers, ",")},
                           {"CUDA_VISIBLE_DEVICES", name},
                           {"SLURM_SCRIPT_CONTEXT", "prolog_slurmd"}};
  return show(folder, name, job, entry.text() + '\n');
}

Result<> drop_amd_entry(const MappingFolder& folder, const std::string& name, const Job& job) {
  const auto text = folder.read(name);
  if (!check_json_limits(text)) return {};
  auto entry = nlohmann::json::parse(text, nullptr, false);
  return entry.is_object() && entry["SLURM_JOB_ID"] == job.id ? show_another(folder, name, job) : Result<>{};
}

Result<> add_jobstats_entry(const MappingFolder& folder, const std::string& name, const Job& job) {
  if (!job.uid) return fail("cannot write the files of Jobstats: SLURM_JOB_UID is not a number");
  return show(folder, name, job, fmt::format("{} {}\n", job.id, *job.uid));
}

Result<> drop_jobstats_entry(const MappingFolder& folder, const std::string& name, const Job& job) {
  return folder.read(name).starts_with(job.id + ' ') ? show_another(folder, name, job) : Result<>{};
}

struct Exporter {
  using Change = Result<> (*)(const MappingFolder&, const std::string& name, const Job&);

  std::optional<std::string> HookOptions::* folder;
  std::vector<std::string> MappingNames::* names;
  Change add;
  Change drop;
};

constexpr std::array exporters{
    Exporter{&HookOptions::dcgm_exporter_dir, &MappingNames::dcgm_exporter, add_line, drop_line},
    Exporter{&HookOptions::amd_exporter_dir, &MappingNames::amd_exporter, add_amd_entry, drop_amd_entry},
    Exporter{&HookOptions::jobstats_dir, &MappingNames::jobstats, add_jobstats_entry, drop_jobstats_entry}};

void keep_error(std::vector<Error>& errors, const auto& result) {
  if (!result) errors.push_back(result.error());
}

bool is_plain_uuid(const std::string& text) {
  constexpr std::size_t longest = 64;
  return !text.empty() && text.size() <= longest && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-';
  });
}

void name_nvidia_device(std::span<const GpuInfo> gpus, const JobDevice& device, MappingNames& names) {
  const auto index = std::ranges::count(gpus.first(static_cast<std::size_t>(device.gpu->index)),
                                        Vendor::nvidia, &GpuInfo::vendor);
  if (device.unit == nullptr) {
    names.dcgm_exporter.push_back(std::to_string(index));
    // Jobstats' exporter falls back on a number, and sites differ in which.
    if (device.gpu->minor == index) names.jobstats.push_back(std::to_string(index));
  } else if (device.unit->gpu_instance) {
    names.dcgm_exporter.push_back(fmt::format("{}.{}", index, *device.unit->gpu_instance));
  }
  // Jobstats goes by NVML's own spelling, which on a Jetson has no prefix.
  const std::string& uuid = device.unit != nullptr ? device.unit->uuid : device.gpu->uuid;
  if (is_plain_uuid(uuid)) names.jobstats.push_back(uuid);
}

MappingNames name_by_driver(std::span<const GpuInfo> gpus, const JobDevices& devices) {
  MappingNames names;
  const auto amd = in_order(gpus, Vendor::amd, GpuOrder::index);
  for (const auto& device : devices) {
    if (device.gpu->vendor == Vendor::nvidia) name_nvidia_device(gpus, device, names);
    for (std::size_t id = 0; id < amd.size(); ++id)
      if (amd[id].gpu == device.gpu && (device.unit == nullptr || amd[id].unit == device.unit))
        names.amd_exporter.push_back(std::to_string(id));
  }
  return names;
}

MappingNames name_by_slurm(const Job& job, const HookOptions& options) {
  MappingNames names;
  for (const auto& entry : job.gpus) {
    if (entry.is_uuid() && is_plain_uuid(entry.text)) names.jobstats.push_back(entry.text);
    if (options.gpu_numbers != name_of(GpuOrder::index) || !entry.number || entry.text.starts_with("MIG-"))
      continue;
    const auto number = std::to_string(*entry.number);
    names.dcgm_exporter.push_back(number);
    names.amd_exporter.push_back(number);
    if (!entry.is_uuid()) names.jobstats.push_back(number);
  }
  return names;
}

}  // namespace

MappingNames name_for_exporters(std::span<const GpuInfo> gpus, const std::optional<JobGpus>& found,
                                const Job& job, const HookOptions& options) {
  if (found && !found->renumbered) return name_by_driver(gpus, found->devices);
  auto names = name_by_slurm(job, options);
  if (!found) return names;
  names.jobstats = name_by_driver(gpus, found->devices).jobstats;
  std::erase_if(names.jobstats, [](const std::string& name) { return parse_integer<int>(name).has_value(); });
  return names;
}

std::vector<Error> enter_job(const Job& job, const MappingNames& names, const HookOptions& options,
                             Time deadline) {
  std::vector<Error> errors;
  for (const auto& exporter : exporters) {
    if (!(options.*exporter.folder) || (names.*exporter.names).empty()) continue;
    const auto folder = MappingFolder::hold(*(options.*exporter.folder), deadline);
    keep_error(errors, folder);
    if (!folder) continue;
    for (const auto& name : names.*exporter.names) keep_error(errors, exporter.add(*folder, name, job));
  }
  return errors;
}

std::vector<Error> remove_job(const Job& job, const HookOptions& options, Time deadline) {
  std::vector<Error> errors;
  for (const auto& exporter : exporters) {
    const auto& path = options.*exporter.folder;
    if (!path || !file_exists(*path)) continue;
    const auto folder = MappingFolder::hold(*path, deadline);
    keep_error(errors, folder);
    if (!folder) continue;
    for (const auto& name : folder->names()) {
      if (!name.starts_with('.')) {
        keep_error(errors, exporter.drop(*folder, name, job));
      } else if (name.ends_with(".job-" + job.id)) {
        keep_error(errors, folder->remove(name));
      }
    }
  }
  return errors;
}

}  // namespace gputare::hooks
