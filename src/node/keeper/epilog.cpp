#include "node/keeper/epilog.hpp"

#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "node/process/squeue.hpp"

namespace gputare {
namespace {

constexpr const char* epilog_mark = "epilog-has-run";
constexpr Seconds life_of_a_mark = 7 * 24h;
constexpr std::size_t longest_script = std::size_t{1} << 20U;

bool calls_gputare(const char* script) {
  const auto text = read_file(script, longest_script).value_or("");
  return std::ranges::any_of(split(text, '\n'), [](std::string_view line) {
    const auto code = line.substr(0, line.find('#'));
    const auto has = [&](std::string_view words) { return code.find(words) != std::string_view::npos; };
    return has("gputare-epilog") || (has("gputare") && (has(" slurm epilog") || has(" restore")));
  });
}

/// Slurm's Epilog setting is a glob pattern.
bool any_calls_gputare(const std::string& pattern) {
  glob_t scripts{};
  const bool calls = ::glob(pattern.c_str(), 0, nullptr, &scripts) == 0 &&
                     std::ranges::any_of(std::span{scripts.gl_pathv, scripts.gl_pathc}, calls_gputare);
  ::globfree(&scripts);
  return calls;
}

}  // namespace

void mark_epilog(const Path& state_dir) {
  make_shared_folder(state_dir);
  const Path mark = state_dir / epilog_mark;
  ::mkdir(mark.c_str(), 0755);
  ::utimensat(AT_FDCWD, mark.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

bool has_epilog(const Path& state_dir) {
  struct stat mark{};
  return ::lstat((state_dir / epilog_mark).c_str(), &mark) == 0 && mark.st_uid == 0 &&
         unix_now() - std::chrono::seconds{mark.st_mtime} < life_of_a_mark;
}

bool epilog_restores(const Path& state_dir) {
  if (has_epilog(state_dir)) return true;
  const auto config = controllers_config();
  return std::ranges::any_of(split(config, '\n'), [](std::string_view line) {
    // Newer versions of Slurm number their epilogs.
    if (!line.starts_with("Epilog ") && !line.starts_with("Epilog[")) return false;
    const auto pattern = trim(line.substr(line.find('=') + 1));
    return pattern.ends_with("/gputare-epilog") || any_calls_gputare(std::string{pattern});
  });
}

}  // namespace gputare
