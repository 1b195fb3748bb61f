#include "commands/monitor/job_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <set>

#include "base/text.hpp"
#include "commands/monitor/job_cache.hpp"
#include "node/keeper/journal.hpp"

namespace gputare::monitor {
namespace {

// A job that shares a GPU may have no step for hours, as an idle salloc does, and a prolog must not ask
// Slurm.
constexpr Seconds age_of_a_left_note = 24h;

constexpr std::array text_keys{std::pair{"username", &JobDetails::user},
                               std::pair{"job_name", &JobDetails::name},
                               std::pair{"account", &JobDetails::account},
                               std::pair{"partition", &JobDetails::partition},
                               std::pair{"qos", &JobDetails::qos},
                               std::pair{"array_job_id", &JobDetails::array_job},
                               std::pair{"array_task_id", &JobDetails::array_task}};

std::string to_lines(const JobFile& job) {
  std::string text = fmt::format("boot_id={}\nwritten_us={}\ngpus={}\n", boot_id(),
                                 job.written.time_since_epoch().count(), printable(join(job.gpus, ",")));
  const auto add = [&](std::string_view key, const auto& value) {
    if (value) text += fmt::format("{}={}\n", key, printable(fmt::format("{:.256}", fmt::to_string(*value))));
  };
  add("sluid", job.sluid);
  add("uid", job.uid);
  add("num_nodes", job.details.node_count);
  for (const auto& [key, member] : text_keys) add(key, job.details.*member);
  return text;
}

std::optional<JobFile> from_lines(const std::string& id, std::string_view text) {
  const auto value = [&](std::string_view key) { return find_value(text, key, '=').value_or(""); };
  const auto words = [&](std::string_view key) {
    return value(key).empty() ? std::nullopt : std::optional<std::string>{value(key)};
  };
  const auto written = parse_integer<std::int64_t>(value("written_us"));
  if (!written || *written < 0 || value("boot_id") != boot_id()) return std::nullopt;
  JobFile job{.id = id,
              .sluid = words("sluid"),
              .uid = parse_integer<unsigned>(value("uid")),
              .details = {.node_count = parse_integer<int>(value("num_nodes"))},
              .written = Time{BootClock::duration{*written}}};
  for (const auto& [key, member] : text_keys) job.details.*member = words(key);
  for (const auto uuid : split(value("gpus"), ',')) job.gpus.emplace_back(uuid);
  return job;
}

/// The folder of job files. They are opened through its descriptor, since a user may own the state folder and
/// swap what is in it.
class JobFolder {
 public:
  static std::optional<JobFolder> of(const Path& state_dir, unsigned uid) {
    auto journal = open_journal_folder(state_dir / fmt::format("journal-{}", uid), uid);
    return journal ? std::optional{JobFolder{std::move(*journal)}} : std::nullopt;
  }

  explicit JobFolder(JournalFolder journal) : journal_(std::move(journal)) {}

  [[nodiscard]] std::vector<std::string> ids() const {
    auto names = list_folder(journal_.path / "jobs").value_or(std::vector<std::string>{});
    std::erase_if(names, [](const std::string& name) { return !parse_integer<std::uint64_t>(name); });
    return names;
  }

  [[nodiscard]] std::optional<JobFile> read(const std::string& id) const {
    const UniqueFd file = open(id, O_RDONLY | O_NONBLOCK);
    std::array<char, 16384> text{};
    const auto length = ::read(file.get(), text.data(), text.size());
    return length > 0 ? from_lines(id, {text.data(), static_cast<std::size_t>(length)}) : std::nullopt;
  }

  [[nodiscard]] SystemResult<> write(const JobFile& job) const {
    const int folder = journal_.fd.get();
    if (::mkdirat(folder, "jobs", 0755) == 0) ::fchmodat(folder, "jobs", 0755, 0);
    const std::string draft = job.id + ".draft";
    const UniqueFd file = open(draft, O_WRONLY | O_CREAT | O_TRUNC);
    SystemResult<> written =
        file && ::fchmod(file.get(), 0644) == 0 ? write_all(file.get(), to_lines(job)) : last_error();
    if (written && ::renameat(folder, inside(draft).c_str(), folder, inside(job.id).c_str()) != 0)
      written = last_error();
    if (!written) remove(draft);
    return written;
  }

  void remove(const std::string& name) const { ::unlinkat(journal_.fd.get(), inside(name).c_str(), 0); }

 private:
  static std::string inside(const std::string& name) { return "jobs/" + name; }

  [[nodiscard]] UniqueFd open(const std::string& name, int flags) const {
    return UniqueFd{::openat(journal_.fd.get(), inside(name).c_str(), flags | O_NOFOLLOW | O_CLOEXEC, 0644)};
  }

  JournalFolder journal_;
};

void clear_for(const JobFolder& folder, const JobFile& added) {
  std::optional<std::set<std::string>> running;
  for (const auto& id : folder.ids()) {
    const auto old = folder.read(id);
    if (old && (!old->shares_a_gpu_with(added) || added.written - old->written < age_of_a_left_note))
      continue;
    if (old && !running) running = jobs_with_a_step("/proc");
    if (!old || !running->contains(id)) folder.remove(id);
  }
}

}  // namespace

bool JobFile::shares_a_gpu_with(const JobFile& other) const {
  return std::ranges::find_first_of(gpus, other.gpus) != gpus.end();
}

Result<> write_job_file(const Path& state_dir, const JobFile& job) {
  return make_own_journal_folder(state_dir)
      .and_then([&](JournalFolder&& journal) {
        const JobFolder folder{std::move(journal)};
        clear_for(folder, job);
        return folder.write(job);
      })
      .map_error([&](SystemError cause) {
        return Error{fmt::format("cannot note the job in {}: {}", state_dir.native(), cause.text()),
                     "gputare monitor will show it only while it has a process on a GPU"};
      });
}

void remove_job_file(const Path& state_dir, const std::string& id) {
  if (const auto folder = JobFolder::of(state_dir, ::geteuid())) folder->remove(id);
}

std::vector<JobFile> read_job_files(const Path& state_dir) {
  std::vector<JobFile> jobs;
  for (const unsigned uid : std::set<unsigned>{0, ::geteuid()}) {
    const auto folder = JobFolder::of(state_dir, uid);
    if (!folder) continue;
    for (const auto& id : folder->ids())
      if (auto job = folder->read(id); job && std::ranges::count(jobs, id, &JobFile::id) == 0)
        jobs.push_back(std::move(*job));
  }
  return jobs;
}

}  // namespace gputare::monitor
