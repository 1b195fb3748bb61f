#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "record/model/journal_entry.hpp"

// STATE/journal-UID/GPU.json says how to undo a change to that GPU. Its keeper holds a write lock on its
// first byte, and whoever undoes it for another on the second. Each change that can still land holds the
// third, and a standing lock's minder the fourth. A flock would not do: any reader could take that.
// The entries of a standing lock need no keeper once the file LOCK_ID.unfinished beside them has gone,
// so they come to stand all at once.

namespace gputare {

struct JournalFile {
  std::string gpu;
  Path path;
  /// The folder's owner.
  unsigned uid = 0;
  /// The file's ctime, which its owner can move only forward.
  Seconds changed_at{0};
  bool held = false;
  /// Another process is undoing it or making it again, or a dead keeper's change can still land.
  bool being_undone = false;
  bool minded = false;
  /// It is a standing lock's, and all of that lock's GPUs have been set.
  bool stands = false;
  /// Nothing if it is corrupt.
  std::optional<JournalEntry> entry;

  [[nodiscard]] unsigned asker() const { return uid == 0 && entry ? entry->uid.value_or(0) : uid; }
  [[nodiscard]] Path state_dir() const { return path.parent_path().parent_path(); }
};

/// Letters, digits, `-` and `_`, and not too many: safe in a file name, an argument and a log.
bool is_plain_id(std::string_view text);

/// Every user's entries of this boot, in the order of their GPUs' UUIDs.
std::vector<JournalFile> list_journal(const Path& state_dir);

/// Shows that a process looks after this entry of our own, for as long as the descriptor is open.
UniqueFd mind_entry(const JournalFile& file);

/// An entry that this process holds. Dropping it leaves the file, for whoever recovers.
class HeldEntry {
 public:
  /// Fills in the boot id. Nothing if this user has an entry for the GPU already.
  static Result<std::optional<HeldEntry>> write(const Path& state_dir, JournalEntry entry);

  /// Waits while another process undoes it. Nothing if it has gone by then.
  static Result<std::optional<HeldEntry>> take_over(const JournalFile& file, Time deadline);

  /// For root's entry of this user's lock, which this user cannot hold. Its `remove` leaves a receipt that
  /// hides the entry from this user alone, since root must not take their word.
  static Result<std::optional<HeldEntry>> stand_in(const Path& state_dir, const JournalFile& file);

  /// Waits until no earlier change to its GPU can still land. Whoever comes later waits in turn, for as long
  /// as any process has the descriptor.
  [[nodiscard]] Result<UniqueFd> begin_change(Time deadline) const;

  /// Makes every entry of its lock stand.
  Result<> finish_lock();

  /// Needs no free space.
  Result<> remove();

  /// As dropping it does, but another thread may be using it.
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

}  // namespace gputare
