#include "node/keeper/recovery.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/keeper/survey.hpp"

namespace gputare {
namespace {

struct TakenEntry {
  const JournalFile* file;
  OpenGpu gpu;
  HeldEntry entry;
};

bool is_roots_entry_for_us(const JournalFile& file) {
  return file.uid == 0 && ::geteuid() != 0 && file.asker() == ::geteuid();
}

Result<std::optional<TakenEntry>> take_entry(const KeptNode& node, const JournalFile& file,
                                             const PermissionCheck& permits, Time deadline) {
  const bool own = file.uid == ::geteuid();
  const bool stands_in = is_roots_entry_for_us(file);
  if (!own && ::geteuid() != 0 && !(stands_in && is_abandoned(file)))
    return fail(
        file.uid == 0 ? "root changed it, for " + describe_owner(file) : describe_owner(file) + " changed it",
        "run sudo gputare restore");
  const auto gpu = node.find(file.gpu);
  if (!gpu)
    return fail(gpu.error().what, fmt::format("{}; if there is no such GPU, remove {}", gpu.error().next_step,
                                              printable(file.path.native())));
  if (!own && permits) {
    const auto allowed = permits(*gpu, file.entry ? std::optional{file.entry->settings} : std::nullopt, {});
    if (!allowed) return fail(allowed.error().error);
  }
  auto entry =
      stands_in ? HeldEntry::stand_in(node.setup().state_dir, file) : HeldEntry::take_over(file, deadline);
  if (!entry) return fail(entry.error());
  if (!*entry) return std::nullopt;
  return TakenEntry{&file, *gpu, std::move(**entry)};
}

/// No keeper locks a GPU that has a live entry. So of two entries whose lives overlap, the later one is
/// forged.
bool was_alive_when_written(const JournalFile& file, const JournalFile& later) {
  if (!is_abandoned(file)) return true;
  return file.stands && file.entry->duration &&
         later.changed_at < std::min(unix_now(), file.entry->unix_time + *file.entry->duration) &&
         time_left(file) <= 0s;
}

enum class Fate { undo, discard, keep };

Fate fate_beside(const JournalFile& file, const JournalFile& live) {
  // Anybody can write a live entry, and no such entry may keep root's settings from being undone.
  if (file.uid == 0 && live.uid != 0 && ::geteuid() == 0) return Fate::undo;
  if (file.uid != 0 && file.changed_at >= live.changed_at) return Fate::discard;
  return file.uid == ::geteuid() && was_alive_when_written(file, live) ? Fate::undo : Fate::keep;
}

ChangedGpu as_change(TakenEntry taken, const GpuSettings& baseline) {
  const JournalFile& file = *taken.file;
  ChangedGpu change{taken.gpu, std::move(taken.entry), {.baseline = baseline}, {Setter::driver}};
  if (file.entry && file.entry->settings.any()) change.restoration.made = file.entry->settings;
  if (file.entry && (file.uid == ::geteuid() || file.uid == 0)) change.restoration.undo = file.entry->undo;
  if (::geteuid() != 0) change.setters.push_back(Setter::sudo);
  return change;
}

/// Returns the notice for the lock's owner, which is empty if the owner expects the lock's end.
std::string notice_of(const JournalFile& file, const EndCause& occasion) {
  if (!file.stands || occasion.asker == file.asker()) return {};
  const auto cause = should_give_way(file)
                         ? fmt::format("nothing of yours had used it for {}, and somebody was waiting",
                                       to_text(*file.entry->longest_idle))
                     : occasion.cause.empty() || is_abandoned(file) ? ""
                                                                    : occasion.cause;
  return cause.empty()
             ? ""
             : fmt::format("your lock at {} has ended, since {}", to_text(file.entry->settings), cause);
}

std::string notice_prefix(unsigned uid) { return fmt::format("ended-{}-", uid); }

}  // namespace

DueEntries find_due(const Path& state_dir, const Recover& request, const Asker& asker) {
  DueEntries due;
  for (auto& file : list_journal(state_dir)) {
    const bool listed = std::ranges::count(request.gpus, file.gpu) > 0;
    const bool of_the_job = request.job_id && file.entry && file.entry->job_id == request.job_id;
    if (file.held || (!listed && !of_the_job)) continue;
    const bool named = of_the_job || request.standing;
    if ((named && (asker.is_root || file.asker() == asker.uid)) || is_abandoned(file)) {
      due.files.push_back(std::move(file));
    } else if (named) {
      add_failure(due.refusal,
                  {fmt::format("cannot restore {}: {} has locked it", file.gpu, describe_owner(file)),
                   "ask them to run gputare restore, or run sudo gputare restore"});
    }
  }
  return due;
}

Result<> undo_entries(const KeptNode& node, const std::vector<JournalFile>& files,
                      const PermissionCheck& permits, const EndCause& occasion) {
  const Open& setup = node.setup();
  Result<> outcome;
  const auto note = [&](const JournalFile& file, const Error& error) {
    add_failure(outcome, failed_to("restore " + node.name(file.gpu), error).value());
  };
  std::vector<TakenEntry> taken;
  const Time deadline = after(BootClock::now(), setup.driver_timeout);
  for (const auto& file : files) {
    auto entry = take_entry(node, file, permits, deadline);
    if (!entry) note(file, entry.error());
    if (entry && *entry) taken.push_back(std::move(**entry));
  }
  // The newest entry is undone first, so that the oldest values are those that stay.
  std::ranges::sort(taken, std::greater{}, [](const TakenEntry& one) { return one.file->changed_at; });

  auto live = list_journal(setup.state_dir);
  std::erase_if(live, [&](const JournalFile& other) {
    const auto is_it = [&](const TakenEntry& one) { return one.file->path == other.path; };
    const auto shares_gpu = [&](const TakenEntry& one) { return one.file->gpu == other.gpu; };
    return std::ranges::any_of(taken, is_it) || std::ranges::none_of(taken, shares_gpu) ||
           is_abandoned(other);
  });
  std::vector<ChangedGpu> changes;
  std::vector<std::pair<const JournalFile*, std::string>> notices;
  for (auto& one : taken) {
    const JournalFile& file = *one.file;
    const auto rival = std::ranges::find(live, file.gpu, &JournalFile::gpu);
    const Fate fate = rival == live.end() ? Fate::undo : fate_beside(file, *rival);
    if (fate == Fate::undo) {
      notices.emplace_back(&file, notice_of(file, occasion));
      changes.push_back(as_change(std::move(one), setup.baseline));
    } else if (fate == Fate::keep) {
      note(file, {describe_owner(*rival) + " has locked it since", "try again once that lock has ended"});
    } else if (const auto removed = one.entry.remove(); !removed) {
      note(file, removed.error());
    }
  }
  if (const auto restored = node.put_back(std::move(changes)); !restored)
    add_failure(outcome, restored.error());
  for (const auto& [file, text] : notices)
    if (!text.empty() && !file_exists(file->path))
      leave_notice(setup.state_dir, file->asker(), file->gpu, text);
  return outcome;
}

// Everybody can write to the folder, so the file is always created anew.
void leave_notice(const Path& state_dir, unsigned uid, const std::string& gpu, const std::string& text) {
  const Path path = state_dir / (notice_prefix(uid) + gpu);
  ::unlink(path.c_str());
  const UniqueFd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (file && (!write_all(file.get(), text) || ::fchown(file.get(), uid, static_cast<gid_t>(-1)) != 0))
    ::unlink(path.c_str());
}

std::vector<LockNotice> take_notices(const Path& state_dir, unsigned uid) {
  std::vector<LockNotice> notices;
  const auto prefix = notice_prefix(uid);
  for (const auto& name : list_folder(state_dir).value_or(std::vector<std::string>{})) {
    const Path path = state_dir / name;
    struct stat status{};
    if (!name.starts_with(prefix) || ::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_uid != uid)
      continue;
    if (const auto text = read_attribute(path); text && !text->empty()) {
      notices.push_back({name.substr(prefix.size()), printable(*text)});
      ::unlink(path.c_str());
    }
  }
  return notices;
}

}  // namespace gputare
