#include "node/lease/lease_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <tuple>

#include "base/os/range_lock.hpp"
#include "base/os/user.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::string_view ticket_extension = ".ticket";
constexpr off_t longest_ticket = off_t{64} << 10U;
constexpr std::size_t most_tickets = 4096;
constexpr Seconds longest_nap = 10s;
// A ticket is unlocked for a moment after it is created, so only an old unlocked file is removed.
constexpr Seconds age_of_litter = 1min;

Path ticket_path(const Path& folder, const std::string& run_id) {
  return folder / (run_id + std::string{ticket_extension});
}

UniqueFd open_ticket(const Path& path) {
  return UniqueFd{::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
}

std::optional<Ticket> last_state(const UniqueFd& file, off_t size) {
  std::string tail(static_cast<std::size_t>(std::min(size, longest_ticket)), '\0');
  if (::pread(file.get(), tail.data(), tail.size(), size - std::ssize(tail)) != std::ssize(tail))
    return std::nullopt;
  const auto whole_lines = std::string_view{tail}.substr(0, tail.rfind('\n'));
  auto ticket = decode_ticket(whole_lines.substr(whole_lines.rfind('\n') + 1));
  return ticket ? std::optional{std::move(*ticket)} : std::nullopt;
}

// A state that cannot be read leaves the earlier one standing.
void read_again(const UniqueFd& file, const struct stat& status, const Path& path,
                std::optional<SeenTicket>& seen) {
  auto ticket = last_state(file, status.st_size);
  if (ticket && ticket->run_id == path.stem())
    seen = {std::move(*ticket), seen ? seen->user : user_name(status.st_uid), status.st_uid};
}

}  // namespace

SystemResult<OwnTicket> OwnTicket::create(const Path& folder, const std::string& run_id) {
  const Path path = ticket_path(folder, run_id);
  UniqueFd file{::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (!file) return last_error();
  OwnTicket own{path, std::move(file)};
  if (!lock_range(own.file_) || ::fchmod(own.file_.get(), 0444) != 0) return last_error();
  return own;
}

OwnTicket::~OwnTicket() {
  if (file_) ::unlink(path_.c_str());
}

void OwnTicket::publish(const Ticket& ticket) {
  if (ticket == published_) {
    ::futimens(file_.get(), nullptr);
  } else if (write_all(file_.get(),
                       '\n' + encode(ticket) + '\n')) {  // A full disk may have left half a line.
    published_ = ticket;
  }
}

void OwnTicket::give_to(unsigned uid) const {
  std::ignore = ::fchown(file_.get(), uid, static_cast<gid_t>(-1));
}

void OwnTicket::amend(const Ticket& ticket) {
  struct stat before{};
  if (ticket == published_ || ::fstat(file_.get(), &before) != 0) return;
  publish(ticket);
  ::futimens(file_.get(), std::array{before.st_atim, before.st_mtim}.data());
}

std::vector<SeenTicket> TicketReader::read() {
  std::vector<SeenTicket> tickets;
  auto earlier = std::exchange(known_, {});
  for (const auto& name : list_folder(folder_).value_or(std::vector<std::string>{})) {
    const Path path = folder_ / name;
    if (!name.ends_with(ticket_extension) || path.stem() == own_run_id_) continue;
    const UniqueFd file = open_ticket(path);
    struct stat status{};
    if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    if (!is_range_locked(file)) {
      if (time_since_touch(status) > age_of_litter) ::unlink(path.c_str());
      continue;
    }
    Known& known = known_[name] = std::move(earlier[name]);
    if (std::exchange(known.size, status.st_size) != status.st_size)
      read_again(file, status, path, known.seen);
    if (!known.seen) continue;
    SeenTicket& seen = tickets.emplace_back(*known.seen);
    seen.untouched_for = time_since_touch(status);
    seen.asleep = seen.untouched_for > longest_nap;
    if (tickets.size() == most_tickets) break;
  }
  return tickets;
}

FollowedTicket::FollowedTicket(const Path& folder, const std::string& run_id)
    : file_(open_ticket(ticket_path(folder, run_id))) {}

bool FollowedTicket::alive() const { return is_range_locked(file_); }

std::optional<Ticket> FollowedTicket::read() const {
  struct stat status{};
  return ::fstat(file_.get(), &status) == 0 ? last_state(file_, status.st_size) : std::nullopt;
}

std::string leases_id(const Path& state_dir) {
  struct stat folder{};
  if (::stat(leases_folder(state_dir).c_str(), &folder) != 0) return {};
  return fmt::format("{}:{}", folder.st_dev, folder.st_ino);
}

// The file is opened read-only and without O_CREAT, which fs.protected_regular refuses on another user's
// file. It is never removed, since two runs could then lock two files of one name.
SystemResult<UniqueFd> open_lease_file(const Path& path) {
  constexpr int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
  UniqueFd file{::open(path.c_str(), flags)};
  if (!file && errno == ENOENT) {
    const mode_t mask = ::umask(0);
    file = UniqueFd{::open(path.c_str(), flags | O_CREAT | O_EXCL, 0444)};
    const bool lost_the_race = !file && errno == EEXIST;
    ::umask(mask);
    if (lost_the_race) file = UniqueFd{::open(path.c_str(), flags)};
  }
  if (!file) return last_error();
  return file;
}

Seconds time_since_touch(const struct stat& status) {
  return std::chrono::abs(unix_now() - std::chrono::seconds{status.st_mtim.tv_sec} -
                          std::chrono::nanoseconds{status.st_mtim.tv_nsec});
}

}  // namespace gputare
