#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/time.hpp"
#include "record/model/hold.hpp"

// The files in STATE/leases. RUN.ticket has a line for each state that its ticket has had, so that a reader
// never sees half of a state. Its owner holds a write lock on it, so an unlocked ticket is a dead run's.

namespace gputare {

class OwnTicket {
 public:
  static SystemResult<OwnTicket> create(const Path& folder, const std::string& run_id);
  ~OwnTicket();
  OwnTicket(OwnTicket&&) noexcept = default;
  OwnTicket& operator=(OwnTicket&&) noexcept = default;

  /// Publishing also shows that the process is awake, so call this at least once a second while waiting.
  void publish(const Ticket& ticket);
  /// Readers take the file's owner for the ticket's user.
  void give_to(unsigned uid) const;
  /// Publishes a change that is no sign of use, and so leaves the file's time as it was.
  void amend(const Ticket& ticket);

 private:
  OwnTicket(Path path, UniqueFd file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  UniqueFd file_;
  std::optional<Ticket> published_;
};

struct SeenTicket {
  Ticket ticket;
  std::string user;
  unsigned uid = 0;
  /// A run touches its ticket while any process of its user is on its GPUs.
  Seconds untouched_for{0};
  /// The owner has not published for some seconds, as after Ctrl-Z.
  bool asleep = false;
};

/// Reads the other commands' tickets, and removes those of dead commands where it may.
class TicketReader {
 public:
  TicketReader(Path folder, std::string own_run_id)
      : folder_(std::move(folder)), own_run_id_(std::move(own_run_id)) {}

  std::vector<SeenTicket> read();

 private:
  struct Known {
    off_t size = -1;
    std::optional<SeenTicket> seen;
  };

  Path folder_;
  std::string own_run_id_;
  std::map<std::string, Known> known_;
};

/// Another run's ticket, which can still be read once that run has removed it.
class FollowedTicket {
 public:
  FollowedTicket(const Path& folder, const std::string& run_id);

  [[nodiscard]] bool alive() const;
  [[nodiscard]] std::optional<Ticket> read() const;

 private:
  UniqueFd file_;
};

inline Path leases_folder(const Path& state_dir) { return state_dir / "leases"; }

/// Returns a text that is the same for two state folders only if they share their leases, wherever they are
/// mounted. It is empty if there is no folder of leases.
std::string leases_id(const Path& state_dir);

/// Opens a file that is there for its flock, and makes it for all users if it is missing.
SystemResult<UniqueFd> open_lease_file(const Path& path);

/// Returns how long ago a file was last written or touched.
Seconds time_since_touch(const struct stat& status);

}  // namespace gputare
