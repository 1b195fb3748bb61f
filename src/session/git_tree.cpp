#include "session/git_tree.hpp"

#include <algorithm>
#include <tuple>

#include "base/os/child_process.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"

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

/// In the second format of `git status`, the line of a changed, renamed or unmerged file starts so.
bool tells_of_a_change(std::string_view line) {
  return line.starts_with("1 ") || line.starts_with("2 ") || line.starts_with("u ");
}

}  // namespace

std::optional<std::string> checked_out_commit(const Path& directory) {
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

std::optional<bool> differs_from_commit(const Path& directory, const std::string& commit, Seconds limit) {
  const auto git = limit > 0s ? find_program("git") : std::nullopt;
  if (!git) return std::nullopt;
  if (checked_out_commit(directory) != commit) return true;
  const auto ask = [&](const TakeLine& send) {
    // A repository's configuration can name programs for git to run, so git must not be root's under sudo.
    if (!become_sudo_user()) return;
    const auto status =
        run_program({*git, "-C", directory, "-c", "core.fsmonitor=false", "--no-optional-locks", "status",
                     "--porcelain=v2", "--untracked-files=no"},
                    limit);
    if (status && status->exited_with(0))
      send(std::ranges::any_of(split(status->output, '\n'), tells_of_a_change) ? "dirty" : "clean");
  };
  std::optional<bool> differs;
  // The child needs a little longer than git, to end it.
  std::ignore = do_by(after(BootClock::now(), limit + 3s), ask,
                      [&](std::string_view answer) { differs = answer == "dirty"; });
  return differs;
}

}  // namespace gputare
