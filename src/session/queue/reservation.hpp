#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "judge/gate/readiness.hpp"
#include "node/lease/giving_way.hpp"
#include "node/lease/lease.hpp"
#include "record/model/lock.hpp"
#include "session/config/options.hpp"
#include "session/queue/siblings.hpp"

namespace gputare {

Ticket ticket_for(const RunStarted& header, const Options& options);
/// The ticket of a command such as `lock`, which lets go of its GPUs at once.
Ticket brief_ticket(std::string_view subcommand);
/// The ticket of `wait`, which stands behind everybody, is not published, and holds nothing.
Ticket onlookers_ticket();

/// The Slurm job that this process is in.
std::optional<std::string> own_job_id();

/// Whether `gputare lock` made the lock for this job, as its user or as root, or made it outside any job for
/// this user.
bool is_own_standing_lock(const SeenLock& lock);

/// In a container with the daemon's socket, extends the lease to the node's queue, through the
/// daemon. Elsewhere it does nothing.
void join_nodes_queue(Lease& lease, const Hello& hello, const Options& options);

/// One command's place in the queue and its lease. It also knows what other gputare commands put in the way,
/// by their leases, their places in the queue and their locks.
class Reservation {
 public:
  Reservation(const Options& options, Ticket ticket);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  void join_nodes_queue(const Hello& hello) { gputare::join_nodes_queue(lease_, hello, options_); }

  /// Where CMD gets only some MIG instances of a GPU, others may have the rest meanwhile.
  void narrow_to(const Hello& hello, const std::vector<std::string>& instances);

  /// Queues for these GPUs, and reads the other commands' tickets and locks.
  void want(std::vector<std::string> gpus, bool stand_aside = false);
  /// Returns what was in the way on this GPU at the last `want` or `take`. The text does not name the GPU.
  [[nodiscard]] std::optional<Obstacle> obstacle(const std::string& gpu) const;
  /// Whether somebody else's standing lock is on the GPU, which may last indefinitely.
  [[nodiscard]] bool is_reserved(const std::string& gpu) const;

  /// Tells the commands that hold these GPUs, and no others, that somebody waits for them.
  void flag_as_wanted(const std::vector<std::string>& gpus);

  /// Leases all of these GPUs or none, without asking whose turn it is.
  bool take(const std::vector<std::string>& gpus);
  /// Makes `want` keep the GPUs that are held now, so that nobody comes between two runs of a series.
  void keep() { keeps_ = lease_.ticket().holds(); }
  /// Shows other commands that the held GPUs are in use.
  void note_use();
  /// Returns why the held GPUs must be given up, if they must. `idle` is the time since they were last in
  /// use.
  std::optional<HoldEnd> why_hold_ends(Seconds idle);
  /// Lets go of the held GPUs for good, though the run goes on.
  void give_way();
  void share(std::optional<SoFar> so_far) { lease_.share(std::move(so_far)); }
  [[nodiscard]] bool has_onlookers() const;

  /// The journal, as of the last `want` or `take`.
  [[nodiscard]] const std::vector<SeenLock>& locks() const { return locks_; }
  /// Reads the journal afresh, and leaves `locks` as it is.
  std::vector<SeenLock> read_locks();
  /// Whether this run may measure under the lock without having made it.
  [[nodiscard]] bool can_adopt(const SeenLock& lock) const;

  [[nodiscard]] const Lease& lease() const { return lease_; }
  [[nodiscard]] Siblings& siblings() { return siblings_; }
  [[nodiscard]] const Queue& queue() const { return lease_.queue(); }

 private:
  [[nodiscard]] bool is_kept(const std::string& gpu) const;
  [[nodiscard]] const SeenLock* others_lock(const std::string& gpu) const;

  const Options& options_;
  Lease lease_;
  Siblings siblings_{lease_};
  WaiterFlag waiter_flag_{options_.state_dir};
  std::vector<SeenLock> locks_;
  /// The GPUs whose flocks somebody else held at the last `take`.
  std::set<std::string> refused_gpus_;
  Time refused_at_;
  bool keeps_ = false;
};

}  // namespace gputare
