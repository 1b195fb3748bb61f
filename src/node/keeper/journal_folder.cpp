#include "node/keeper/journal_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>

#include "base/os/state_folder.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace gputare {
namespace {

constexpr std::string_view folder_prefix = "journal-";
constexpr int folder_only = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// The sticky bit does not bind a folder's owner, who is whoever came first. So root takes a state folder
// over that is shared or lies in a shared one, and moves aside what somebody has put in the place of its own.
void claim_for_root(const Path& state_dir, const Path& own_folder) {
  const UniqueFd folder{::open(state_dir.c_str(), folder_only)};
  struct stat status{};
  struct stat parent{};
  if (::fstat(folder.get(), &status) == 0 && ::fstatat(folder.get(), "..", &parent, 0) == 0 &&
      status.st_uid != 0 && ((status.st_mode | parent.st_mode) & S_ISVTX) != 0 &&
      ::fchown(folder.get(), 0, 0) == 0)
    ::fchmod(folder.get(), 01777);
  const auto aside = fmt::format("planted-{}", BootClock::now().time_since_epoch().count());
  if (::lstat(own_folder.c_str(), &status) == 0 && status.st_uid != 0)
    ::rename(own_folder.c_str(), (state_dir / aside).c_str());
}

}  // namespace

const std::string& boot_id() {
  static const std::string id{trim(read_attribute("/proc/sys/kernel/random/boot_id").value_or(""))};
  return id;
}

SystemResult<JournalFolder> open_journal_folder(const Path& path, unsigned uid) {
  UniqueFd fd{::open(path.c_str(), folder_only)};
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return last_error();
  if (status.st_uid != uid || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return tl::make_unexpected(SystemError{EPERM});
  return JournalFolder{path, uid, std::move(fd)};
}

void for_each_journal_folder(const Path& state_dir, const std::function<void(JournalFolder&)>& visit) {
  for (const std::string_view name : list_folder(state_dir).value_or(std::vector<std::string>{})) {
    if (!name.starts_with(folder_prefix)) continue;
    const auto uid = parse_integer<unsigned>(split(name.substr(folder_prefix.size()), '.').front());
    if (!uid) continue;
    if (auto folder = open_journal_folder(state_dir / name, *uid)) visit(*folder);
  }
}

SystemResult<JournalFolder> make_own_journal_folder(const Path& state_dir) {
  const unsigned uid = ::geteuid();
  const Path usual = state_dir / fmt::format("{}{}", folder_prefix, uid);
  make_shared_folder(state_dir);
  if (uid == 0) claim_for_root(state_dir, usual);
  const mode_t mask = ::umask(022);
  const SystemError unmade{::mkdir(usual.c_str(), 0755) == 0 ? 0 : errno};
  ::umask(mask);
  if (unmade.code != 0 && unmade.code != EEXIST) return tl::make_unexpected(unmade);

  auto own = open_journal_folder(usual, uid);
  if (own) return own;
  for_each_journal_folder(state_dir, [&](JournalFolder& folder) {
    if (folder.uid == uid) own = std::move(folder);
  });
  if (own) return own;
  std::string other = usual.native() + ".XXXXXX";
  if (::mkdtemp(other.data()) == nullptr || ::chmod(other.c_str(), 0755) != 0) return last_error();
  return open_journal_folder(other, uid);
}

}  // namespace gputare
