#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "record/model/lock.hpp"

// The journal. STATE/journal-UID/GPU.json says how to undo a change to that GPU. Write locks on the file's
// bytes show who is at work: the entry's keeper locks the first byte, a process that undoes another's entry
// the second, each change that can still take effect the third, and a standing lock's minder the fourth. A
// flock would not do, since any reader could take one. The entries of a standing lock need no keeper once the
// file LOCK_ID.unfinished beside them has gone, so they all come to stand at once.

namespace gputare {

struct JournalFile {
  std::string gpu;
  Path path;
  /// The owner of the entry's folder.
  unsigned uid = 0;
  /// The file's ctime, which its owner can move only forward.
  Seconds changed_at{0};
  bool held = false;
  /// Another process is undoing the entry or making it again, or a dead keeper's change can still take
  /// effect.
  bool being_undone = false;
  bool minded = false;
  /// The entry belongs to a standing lock, and all of that lock's GPUs have been set.
  bool stands = false;
  /// The entry is missing if the file is corrupt.
  std::optional<JournalEntry> entry;

  [[nodiscard]] unsigned asker() const { return uid == 0 && entry ? entry->uid.value_or(0) : uid; }
  [[nodiscard]] Path state_dir() const { return path.parent_path().parent_path(); }
};

/// Whether the text is short and has only letters, digits, `-` and `_`, and so is safe in a file name, an
/// argument and a log.
bool is_plain_id(std::string_view text);

/// Lists every user's entries of this boot, in the order of their GPUs' UUIDs.
std::vector<JournalFile> list_journal(const Path& state_dir);
/// Whether root's folder has entries that `list_journal` leaves out, since this user namespace cannot tell
/// that it is root's.
bool holds_unmapped_journal(const Path& state_dir);

/// Marks this user's entry as having a minder, for as long as the descriptor is open.
UniqueFd mind_entry(const JournalFile& file);

/// An entry that this process holds. Destroying the object leaves the file, for whoever recovers.
class HeldEntry {
 public:
  /// Writes the entry with the boot id filled in. Returns nothing if this user has an entry for the GPU
  /// already.
  static Result<std::optional<HeldEntry>> write(const Path& state_dir, JournalEntry entry);

  /// Takes an entry, after waiting for any process that is undoing it. Returns nothing if the entry has gone
  /// by then.
  static Result<std::optional<HeldEntry>> take_over(const JournalFile& file, Time deadline);

  /// Stands in for root's entry of this user's lock, which this user cannot hold. `remove` then leaves a
  /// receipt that hides the entry from this user alone, since root must not take a user's word.
  static Result<std::optional<HeldEntry>> stand_in(const Path& state_dir, const JournalFile& file);

  /// Waits until no earlier change to the GPU can still take effect. Later changes wait in turn, for as long
  /// as any process has the descriptor.
  [[nodiscard]] Result<UniqueFd> begin_change(Time deadline) const;

  /// Makes every entry of this entry's lock stand.
  Result<> finish_lock();

  /// Removes the entry. This works on a full disk too.
  Result<> remove();

  /// Unlocks the file without destroying the object, which another thread may still be using.
  void let_go() const;

  [[nodiscard]] const Path& path() const { return path_; }

 private:
  HeldEntry(UniqueFd folder, UniqueFd file, Path path, std::string lock_id)
      : folder_(std::move(folder)),
        file_(std::move(file)),
        path_(std::move(path)),
        lock_id_(std::move(lock_id)) {}

  UniqueFd folder_;
  UniqueFd file_;
  Path path_;
  std::string lock_id_;
};

// The state folder is everybody's, so a folder in it counts only if it is no link, belongs to the user
// that it is named for, and only that user can write to it.

/// Returns the id of this boot, or an empty text if it cannot be read. The state folder outlives a reboot, so
/// what is written there carries the id.
const std::string& boot_id();

struct JournalFolder {
  Path path;
  unsigned uid = 0;
  UniqueFd fd;
};

SystemResult<JournalFolder> open_journal_folder(const Path& path, unsigned uid);

void for_each_journal_folder(const Path& state_dir, const std::function<void(JournalFolder&)>& visit);

/// Opens STATE/journal-UID, or journal-UID.XXXXXX where somebody else has taken that name, and creates it if
/// need be.
SystemResult<JournalFolder> make_own_journal_folder(const Path& state_dir);

}  // namespace gputare
