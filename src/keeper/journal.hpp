#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model/journal_entry.hpp"
#include "os/files.hpp"
#include "os/unique_fd.hpp"

// STATE/journal-UID/GPU.json says how to undo a change to that GPU. Its keeper holds a write lock on it,
// so an entry that nobody holds has a dead owner. A flock would not do: any reader could take that.

namespace gputare {

struct JournalFile {
  std::string gpu;
  Path path;
  unsigned uid = 0;
  bool held = false;
  /// Nothing if it is corrupt.
  std::optional<JournalEntry> entry;
};

/// Every user's entries of this boot.
std::vector<JournalFile> list_journal(const Path& state_dir);

/// An entry that this process holds. Dropping it leaves the file, for whoever recovers.
class HeldEntry {
 public:
  /// Fills in the boot id. Fails if the GPU has an entry already.
  static Result<HeldEntry> write(const Path& state_dir, JournalEntry entry);

  /// Nothing if it has gone, or another keeper has just taken it.
  static Result<std::optional<HeldEntry>> take_over(const JournalFile& file);

  /// Needs no free space.
  Result<> remove();

 private:
  HeldEntry(UniqueFd folder, UniqueFd file, Path path)
      : folder_(std::move(folder)), file_(std::move(file)), path_(std::move(path)) {}

  UniqueFd folder_;
  UniqueFd file_;
  Path path_;
};

}  // namespace gputare
