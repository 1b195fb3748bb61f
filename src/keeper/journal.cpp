#include "keeper/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "record/codec.hpp"

namespace gputare {
namespace {

constexpr std::string_view folder_prefix = "journal-";
constexpr std::string_view extension = ".json";

std::string boot_id() {
  return std::string{trim(read_attribute("/proc/sys/kernel/random/boot_id").value_or(""))};
}

bool of_this_boot(const std::optional<JournalEntry>& entry) {
  // Where either is in doubt the entry stands, since undoing twice is harmless.
  const auto now = boot_id();
  return !entry || entry->boot_id.empty() || now.empty() || entry->boot_id == now;
}

// The state folder is everybody's, so a folder in it counts only if it is no link and only its owner can
// write.
SystemResult<UniqueFd> open_folder(const Path& folder, unsigned uid) {
  UniqueFd fd{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return last_error();
  if (status.st_uid != uid || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return tl::make_unexpected(SystemError{EPERM});
  return fd;
}

UniqueFd open_entry(const UniqueFd& folder, const Path& name, int access = O_RDONLY) {
  return UniqueFd{::openat(folder.get(), name.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
}

std::optional<JournalEntry> read_entry(const UniqueFd& file) {
  std::array<char, 16384> text;
  const auto length = ::pread(file.get(), text.data(), text.size(), 0);
  if (length <= 0) return std::nullopt;
  auto entry = decode_journal_entry({text.data(), static_cast<std::size_t>(length)});
  return entry ? std::optional{std::move(*entry)} : std::nullopt;
}

bool hold(const UniqueFd& file) {
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return ::fcntl(file.get(), F_OFD_SETLK, &whole) == 0;
}

bool is_held(const UniqueFd& file) {
  struct flock whole{.l_type = F_RDLCK, .l_whence = SEEK_SET};
  return ::fcntl(file.get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

void make_folder(const Path& folder, mode_t mode) {
  if (::mkdir(folder.c_str(), mode) == 0) ::chmod(folder.c_str(), mode);  // whatever the umask
}

// The sticky bit does not bind a folder's owner, who is whoever came first. So root takes a shared state
// folder over, and moves aside what somebody has put in the place of its own.
void claim_for_root(const Path& state_dir, const Path& own_folder, const std::string& run_id) {
  struct stat status{};
  if (::lstat(state_dir.c_str(), &status) == 0 && (status.st_mode & S_ISVTX) != 0 && status.st_uid != 0)
    ::fchownat(AT_FDCWD, state_dir.c_str(), 0, 0, AT_SYMLINK_NOFOLLOW);
  if (::lstat(own_folder.c_str(), &status) == 0 && status.st_uid != 0)
    ::rename(own_folder.c_str(), (state_dir / ("planted-" + run_id)).c_str());
}

void list_folder_of(const Path& path, unsigned uid, std::vector<JournalFile>& files) {
  const auto folder = open_folder(path, uid);
  const auto names = list_folder(path);
  if (!folder || !names) return;
  for (const auto& name : *names) {
    const UniqueFd file = name.ends_with(extension) ? open_entry(*folder, name) : UniqueFd{};
    if (!file) continue;
    auto entry = read_entry(file);
    if (!of_this_boot(entry)) continue;
    files.push_back({Path{name}.stem(), path / name, uid, is_held(file), std::move(entry)});
  }
}

// The entry appears whole and already held. Unlike a rename, a link never replaces another.
SystemResult<UniqueFd> publish(const UniqueFd& folder, const std::string& name, const JournalEntry& entry) {
  if (const UniqueFd old = open_entry(folder, name); old && !of_this_boot(read_entry(old)))
    ::unlinkat(folder.get(), name.c_str(), 0);
  const auto draft = fmt::format("{}.{}", name, entry.run_id);
  UniqueFd file{::openat(folder.get(), draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return last_error();
  auto done = write_all(file.get(), encode(entry) + '\n');
  if (done && (!hold(file) || ::fchmod(file.get(), 0644) != 0 ||
               ::linkat(folder.get(), draft.c_str(), folder.get(), name.c_str(), 0) != 0))
    done = last_error();
  ::unlinkat(folder.get(), draft.c_str(), 0);
  return done.map([&] { return std::move(file); });
}

}  // namespace

std::vector<JournalFile> list_journal(const Path& state_dir) {
  std::vector<JournalFile> files;
  const auto names = list_folder(state_dir);
  if (!names) return files;
  for (const std::string_view name : *names) {
    const auto uid = name.starts_with(folder_prefix)
                         ? parse_integer<unsigned>(name.substr(folder_prefix.size()))
                         : std::nullopt;
    if (uid) list_folder_of(state_dir / name, *uid, files);
  }
  return files;
}

Result<HeldEntry> HeldEntry::write(const Path& state_dir, JournalEntry entry) {
  const Path folder_path = state_dir / fmt::format("{}{}", folder_prefix, ::geteuid());
  const auto name = entry.gpu + std::string{extension};
  const auto refuse = [&](SystemError error) {
    return fail(fmt::format("cannot write the journal {}: {}", (folder_path / name).native(), error.text()),
                "without a journal nothing is changed; mend that folder, or name another with --state-dir");
  };
  std::error_code found_when_opened;
  std::filesystem::create_directories(state_dir.parent_path(), found_when_opened);
  make_folder(state_dir, 01777);
  if (::geteuid() == 0) claim_for_root(state_dir, folder_path, entry.run_id);
  make_folder(folder_path, 0755);
  auto folder = open_folder(folder_path, ::geteuid());
  if (!folder) return refuse(folder.error());
  entry.boot_id = boot_id();
  auto file = publish(*folder, name, entry);
  if (!file) return refuse(file.error());
  return HeldEntry{std::move(*folder), std::move(*file), folder_path / name};
}

Result<std::optional<HeldEntry>> HeldEntry::take_over(const JournalFile& file) {
  const auto refuse = [&](SystemError error) -> Result<std::optional<HeldEntry>> {
    if (error.code == ENOENT) return std::nullopt;
    return fail(fmt::format("cannot take over {}: {}", file.path.native(), error.text()),
                "run sudo gputare restore");
  };
  auto folder = open_folder(file.path.parent_path(), file.uid);
  if (!folder) return refuse(folder.error());
  UniqueFd fd = open_entry(*folder, file.path.filename(), O_RDWR);
  if (!fd) return refuse({errno});
  // A reader's lock keeps ours off too, but must not keep a clock locked.
  if (!hold(fd) && is_held(fd)) return std::nullopt;
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0 || status.st_nlink == 0) return std::nullopt;
  return HeldEntry{std::move(*folder), std::move(fd), file.path};
}

Result<> HeldEntry::remove() {
  if (::unlinkat(folder_.get(), path_.filename().c_str(), 0) == 0 || errno == ENOENT) return {};
  return fail(fmt::format("cannot remove {}: {}", path_.native(), last_error().value().text()),
              "the setting is back; remove that file as its owner");
}

}  // namespace gputare
