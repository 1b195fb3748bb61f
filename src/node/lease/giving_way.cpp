#include "node/lease/giving_way.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "node/lease/lease_files.hpp"

namespace gputare {
namespace {

Path sign_path(const Path& state_dir, const std::string& subject, std::string_view ending) {
  return leases_folder(state_dir) / fmt::format("{}.{}", Path{subject}.filename().native(), ending);
}

// A user cannot touch root's file, so the user and root each have their own.
Path use_path(const Path& state_dir, const std::string& gpu, unsigned uid, bool by_root) {
  return sign_path(state_dir, gpu, fmt::format("{}.{}", uid, by_root ? "seen" : "used"));
}

// Everybody can write to the folder, so no link is followed and no file is written to.
void touch_sign(const Path& path) {
  const UniqueFd folder{::open(path.parent_path().c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  const Path name = path.filename();
  if (!UniqueFd{::openat(folder.get(), name.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)})
    ::utimensat(folder.get(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

bool is_ordered_to_end(const Path& state_dir, const std::string& run_id, unsigned uid) {
  struct stat order{};
  return ::lstat(sign_path(state_dir, run_id, "end").c_str(), &order) == 0 &&
         (order.st_uid == 0 || order.st_uid == uid);
}

}  // namespace

void WaiterFlag::set(const std::vector<std::string>& gpus) {
  std::erase_if(files_, [&](const auto& file) { return std::ranges::count(gpus, file.first) == 0; });
  for (const auto& gpu : gpus) {
    if (files_.contains(gpu)) continue;
    auto file = open_lease_file(sign_path(state_dir_, gpu, "wanted"));
    if (file && ::flock(file->get(), LOCK_SH | LOCK_NB) == 0) files_[gpu] = std::move(*file);
  }
}

bool has_waiter(const Path& state_dir, const std::string& gpu) {
  const UniqueFd file{::open(sign_path(state_dir, gpu, "wanted").c_str(),
                             O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
  return file && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void note_use(const Path& state_dir, const std::string& gpu, unsigned uid) {
  touch_sign(use_path(state_dir, gpu, uid, ::geteuid() == 0));
}

std::optional<Seconds> time_since_use(const Path& state_dir, const std::string& gpu, unsigned uid) {
  std::optional<Seconds> least;
  for (const bool by_root : {false, true})
    if (struct stat note{}; ::lstat(use_path(state_dir, gpu, uid, by_root).c_str(), &note) == 0)
      least = std::min(least.value_or(Seconds::max()), time_since_touch(note));
  return least;
}

EndOrder::EndOrder(const Path& state_dir, const std::string& run_id)
    : path_(sign_path(state_dir, run_id, "end")) {
  ::unlink(path_.c_str());
  touch_sign(path_);
}

EndOrder::~EndOrder() { ::unlink(path_.c_str()); }

std::optional<HoldEnd> why_hold_ends(const Path& state_dir, const Ticket& ticket, Seconds idle,
                                     unsigned uid) {
  if (!ticket.holds() || ticket.gpus.empty()) return std::nullopt;
  if (is_ordered_to_end(state_dir, ticket.run_id, uid)) return HoldEnd::ordered;
  if (ticket.longest_hold && BootClock::now().time_since_epoch() - ticket.held_since >= *ticket.longest_hold)
    return HoldEnd::too_long;
  const auto is_wanted = [&](const std::string& gpu) { return has_waiter(state_dir, gpu); };
  if (ticket.longest_idle && idle >= *ticket.longest_idle && std::ranges::any_of(ticket.gpus, is_wanted))
    return HoldEnd::idle;
  return std::nullopt;
}

}  // namespace gputare
