#include "session/header.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <random>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "node/process/host.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_packed_refs = std::size_t{16} << 20U;

std::optional<std::string> first_line(const Path& file) {
  const auto text = read_attribute(file);
  return text ? std::optional<std::string>{trim(split(*text, '\n').front())} : std::nullopt;
}

std::optional<Path> find_git_folder(Path folder) {
  for (; !file_exists(folder / ".git"); folder = folder.parent_path())
    if (folder == folder.parent_path()) return std::nullopt;
  // In a worktree or a submodule, .git is a file that names the folder.
  constexpr std::string_view pointer = "gitdir: ";
  const auto line = first_line(folder / ".git");
  return line && line->starts_with(pointer) ? folder / line->substr(pointer.size()) : folder / ".git";
}

// The commit is read from git's files, since starting git would cost more than the rest of a run's start.
std::optional<std::string> git_commit(const Path& directory) {
  const auto git = find_git_folder(directory);
  auto head = git ? first_line(*git / "HEAD") : std::nullopt;
  constexpr std::string_view pointer = "ref: ";
  if (!head || !head->starts_with(pointer)) return head;
  const auto branch = head->substr(pointer.size());
  const Path common = *git / first_line(*git / "commondir").value_or(".");
  if (auto loose = first_line(common / branch)) return loose;
  const auto packed = read_file(common / "packed-refs", longest_packed_refs).value_or("");
  for (const auto line : split(packed, '\n'))
    if (line.ends_with(" " + branch)) return std::string{line.substr(0, line.find(' '))};
  return std::nullopt;
}

}  // namespace

std::string new_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

RunStarted make_header(std::vector<std::string> command, Policy policy) {
  std::error_code deleted;
  const Path directory = std::filesystem::current_path(deleted);
  auto callers = own_lineage();
  std::erase(callers, identify(::getpid()));
  return {.gputare_version = std::string{version},
          .run_id = new_run_id(),
          .command = masked(std::move(command)),
          .directory = directory,
          .git_commit = git_commit(directory),
          .unix_time = unix_now(),
          .supervisor = identify(::getpid()),
          .callers = std::move(callers),
          .supervisor_node = node_name(),
          .supervisor_step = own_slurm_step(),
          .caller_job_id = environment_variable("SLURM_JOB_ID"),
          .policy = std::move(policy)};
}

}  // namespace gputare
