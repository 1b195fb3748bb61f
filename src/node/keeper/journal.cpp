#include "node/keeper/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <thread>

#include "base/os/files.hpp"
#include "base/os/range_lock.hpp"
#include "base/os/user.hpp"
#include "base/text.hpp"
#include "base/time.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::string_view extension = ".json";
constexpr std::string_view receipt_extension = ".undone";
constexpr ByteRange keepers_byte{0, 1};
constexpr ByteRange undoers_byte{1, 1};
constexpr ByteRange changers_byte{2, 1};
constexpr ByteRange minders_byte{3, 1};
constexpr std::size_t most_entries_of_a_user = 256;
constexpr Seconds age_of_litter = 60s;

std::string unfinished_mark(const std::string& lock_id) { return lock_id + ".unfinished"; }

std::string receipt_name(const JournalFile& file) {
  return fmt::format("{}.{}{}", file.gpu, file.entry ? file.entry->lock_id : "", receipt_extension);
}

bool is_needed_receipt(const Path& folder, std::string_view name) {
  return name.ends_with(receipt_extension) &&
         file_exists(folder / fmt::format("../journal-0/{}{}", split(name, '.').front(), extension));
}

Seconds change_time(const struct stat& status) {
  return std::chrono::seconds{status.st_ctim.tv_sec} + std::chrono::nanoseconds{status.st_ctim.tv_nsec};
}

bool of_this_boot(const std::optional<JournalEntry>& entry) {
  // If either boot id is unknown the entry counts, since undoing twice is harmless.
  return !entry || entry->boot_id.empty() || boot_id().empty() || entry->boot_id == boot_id();
}

UniqueFd open_entry(const UniqueFd& folder, const Path& name, int access = O_RDONLY) {
  return UniqueFd{
      ::openat(folder.get(), name.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
}

std::optional<JournalEntry> read_entry(const UniqueFd& file) {
  std::array<char, 16384> text;
  const auto length = ::pread(file.get(), text.data(), text.size(), 0);
  if (length <= 0) return std::nullopt;
  auto entry = decode_journal_entry({text.data(), static_cast<std::size_t>(length)});
  const bool sound = entry && (entry->lock_id.empty() || is_plain_id(entry->lock_id)) &&
                     (entry->job_id ? is_plain_id(*entry->job_id) : entry->until != Until::job_ends);
  return sound ? std::optional{std::move(*entry)} : std::nullopt;
}

bool is_unfinished(const UniqueFd& folder, const std::string& lock_id) {
  struct stat status{};
  return ::fstatat(folder.get(), unfinished_mark(lock_id).c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
}

// A keeper finishes its lock, or removes the entry, before it unlocks the file. So the file's locks are
// checked first, and whether the file still has a name is checked last.
std::optional<JournalFile> read_journal_file(const JournalFolder& folder, const Path& name) {
  if (name.extension() != extension || !is_plain_id(name.stem().native())) return std::nullopt;
  const UniqueFd fd = open_entry(folder.fd, name);
  if (!fd) return std::nullopt;
  JournalFile file{.gpu = name.stem(),
                   .path = folder.path / name,
                   .uid = folder.uid,
                   .held = is_range_locked(fd, keepers_byte),
                   .being_undone = is_range_locked(fd, undoers_byte),
                   .minded = is_range_locked(fd, minders_byte),
                   .entry = read_entry(fd)};
  if (!file.held && is_range_locked(fd, changers_byte)) file.being_undone = true;
  file.stands =
      file.entry && file.entry->until != Until::run_ends && !is_unfinished(folder.fd, file.entry->lock_id);
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink == 0 ||
      !of_this_boot(file.entry))
    return std::nullopt;
  file.changed_at = change_time(status);
  return file;
}

/// Removes the mark of `ended_lock`, and old marks and drafts of killed keepers, where no entry needs them.
void clear_litter(const UniqueFd& folder, const Path& path, const std::string& ended_lock) {
  auto names = list_folder(path).value_or(std::vector<std::string>{});
  std::vector<std::string> needed;
  for (const auto& name : names)
    if (const auto entry = name.ends_with(extension) ? read_entry(open_entry(folder, name)) : std::nullopt)
      needed.push_back(unfinished_mark(entry->lock_id));
  for (const auto& name : names) {
    struct stat status{};
    if (name.ends_with(extension) || std::ranges::count(needed, name) > 0 || is_needed_receipt(path, name) ||
        ::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    if (name == unfinished_mark(ended_lock) || unix_now() - change_time(status) > age_of_litter)
      ::unlinkat(folder.get(), name.c_str(), 0);
  }
}

// The entry appears whole and already locked. Unlike a rename, a link never replaces another entry.
SystemResult<UniqueFd> publish(const UniqueFd& folder, const std::string& name, const JournalEntry& entry) {
  if (const UniqueFd old = open_entry(folder, name); old && !of_this_boot(read_entry(old)))
    ::unlinkat(folder.get(), name.c_str(), 0);
  if (entry.until != Until::run_ends &&
      !UniqueFd{::openat(folder.get(), unfinished_mark(entry.lock_id).c_str(), O_CREAT | O_CLOEXEC, 0644)})
    return last_error();
  const auto draft = entry.lock_id + ".draft";
  UniqueFd file{::openat(folder.get(), draft.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return last_error();
  auto done = write_all(file.get(), encode(entry) + '\n');
  if (done && (!lock_range(file, keepers_byte) || ::fchmod(file.get(), 0644) != 0 ||
               ::linkat(folder.get(), draft.c_str(), folder.get(), name.c_str(), 0) != 0))
    done = last_error();
  ::unlinkat(folder.get(), draft.c_str(), 0);
  return done.map([&] { return std::move(file); });
}

/// Locks the byte, and returns false if another writer still has it at the deadline. A reader's lock also
/// blocks the write lock, but is ignored, since no reader may keep a GPU locked.
bool await_byte(const UniqueFd& file, ByteRange byte, Time deadline) {
  while (!lock_range(file, byte) && (is_range_locked(file, byte) || lock_range(file, byte))) {
    if (BootClock::now() >= deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

constexpr std::string_view folder_prefix = "journal-";
constexpr int folder_only = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// The sticky bit does not bind a folder's owner, who is whoever created it. So root takes over a state folder
// that is shared or lies in a shared folder, and moves aside whatever somebody has put in the place of root's
// journal.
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

bool is_plain_id(std::string_view text) {
  constexpr std::size_t longest = 80;
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; };
  return !text.empty() && text.size() <= longest && text.front() != '-' &&
         std::ranges::all_of(text, is_plain);
}

std::vector<JournalFile> list_journal(const Path& state_dir) {
  std::vector<JournalFile> files;
  std::vector<std::string> own_names;
  for_each_journal_folder(state_dir, [&](const JournalFolder& folder) {
    auto names = list_folder(folder.path).value_or(std::vector<std::string>{});
    if (folder.uid != 0) names.resize(std::min(names.size(), most_entries_of_a_user));
    for (const auto& name : names)
      if (auto file = read_journal_file(folder, name)) files.push_back(std::move(*file));
    if (folder.uid != 0 && folder.uid == ::geteuid()) own_names = std::move(names);
  });
  std::erase_if(files, [&](const JournalFile& file) {
    return file.uid == 0 && std::ranges::count(own_names, receipt_name(file)) > 0;
  });
  std::ranges::sort(files, {}, [](const JournalFile& file) { return std::tie(file.gpu, file.path); });
  return files;
}

bool holds_unmapped_journal(const Path& state_dir) {
  const Path folder = state_dir / "journal-0";
  struct stat status{};
  if (::lstat(folder.c_str(), &status) != 0 || !is_unmapped(status.st_uid)) return false;
  const auto names = list_folder(folder).value_or(std::vector<std::string>{});
  return std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(extension); });
}

UniqueFd mind_entry(const JournalFile& file) {
  const auto folder = open_journal_folder(file.path.parent_path(), file.uid);
  UniqueFd fd = folder ? open_entry(folder->fd, file.path.filename(), O_RDWR) : UniqueFd{};
  return fd && lock_range(fd, minders_byte) ? std::move(fd) : UniqueFd{};
}

Result<std::optional<HeldEntry>> HeldEntry::write(const Path& state_dir, JournalEntry entry) {
  const auto refuse = [&](SystemError error) {
    return fail(fmt::format("cannot write the journal in {}: {}", state_dir.native(), error.text()),
                "without a journal nothing is changed; mend that folder, or name another with --state-dir");
  };
  auto folder = make_own_journal_folder(state_dir);
  if (!folder) return refuse(folder.error());
  entry.boot_id = boot_id();
  const auto name = entry.gpu + std::string{extension};
  auto file = publish(folder->fd, name, entry);
  if (file) return HeldEntry{std::move(folder->fd), std::move(*file), folder->path / name, entry.lock_id};
  clear_litter(folder->fd, folder->path, entry.lock_id);
  if (file.error().code == EEXIST) return std::nullopt;
  return refuse(file.error());
}

Result<std::optional<HeldEntry>> HeldEntry::take_over(const JournalFile& file, Time deadline) {
  const auto refuse = [&](SystemError error) -> Result<std::optional<HeldEntry>> {
    if (error.code == ENOENT) return std::nullopt;
    return fail(fmt::format("cannot take over {}: {}", printable(file.path.native()), error.text()),
                "run sudo gputare restore");
  };
  auto folder = open_journal_folder(file.path.parent_path(), file.uid);
  if (!folder) return refuse(folder.error());
  UniqueFd fd = open_entry(folder->fd, file.path.filename(), O_RDWR);
  if (!fd) return refuse({errno});
  if (!await_byte(fd, undoers_byte, deadline))
    return fail("another process is restoring it, and is stopped or stuck", "see gputare status");
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0 || status.st_nlink == 0 || change_time(status) != file.changed_at)
    return std::nullopt;
  return HeldEntry{std::move(folder->fd), std::move(fd), file.path, file.entry ? file.entry->lock_id : ""};
}

Result<std::optional<HeldEntry>> HeldEntry::stand_in(const Path& state_dir, const JournalFile& file) {
  auto folder = make_own_journal_folder(state_dir);
  if (!folder) return HeldEntry{{}, {}, file.path.parent_path() / receipt_name(file), {}};
  return HeldEntry{std::move(folder->fd), {}, folder->path / receipt_name(file), {}};
}

Result<UniqueFd> HeldEntry::begin_change(Time deadline) const {
  struct stat status{};
  if (::fstat(file_.get(), &status) != 0 || status.st_nlink == 0) return UniqueFd{};
  // The file is opened anew, so that a process that inherits the descriptor does not seem to be the entry's
  // keeper.
  UniqueFd token = open_entry(folder_, path_.filename(), O_RDWR);
  if (!token || await_byte(token, changers_byte, deadline)) return token;
  return fail("an earlier change to it has not ended, and could still land after this one",
              "run gputare restore once that nvidia-smi or driver call has ended");
}

Result<> HeldEntry::finish_lock() {
  if (::unlinkat(folder_.get(), unfinished_mark(lock_id_).c_str(), 0) == 0) return {};
  return fail(fmt::format("cannot write the journal in {}: {}", path_.parent_path().native(),
                          last_error().value().text()),
              "mend that folder, or name another with --state-dir");
}

void HeldEntry::let_go() const { unlock_range(file_); }

Result<> HeldEntry::remove() {
  if (!file_) {
    if (UniqueFd{::openat(folder_.get(), path_.filename().c_str(), O_CREAT | O_CLOEXEC, 0644)}) return {};
    return fail("the setting is back, but the journal cannot be told so", "run sudo gputare restore");
  }
  // Once this entry's file has been removed, a later lock may have taken its name.
  struct stat status{};
  const bool gone = ::fstat(file_.get(), &status) == 0 && status.st_nlink == 0;
  if (!gone && ::unlinkat(folder_.get(), path_.filename().c_str(), 0) != 0 && errno != ENOENT)
    return fail(fmt::format("cannot remove {}: {}", printable(path_.native()), last_error().value().text()),
                "the setting is back; remove that file as its owner");
  clear_litter(folder_, path_.parent_path(), lock_id_);
  return {};
}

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
