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
/// For a command such as `lock`, which lets go at once.
Ticket brief_ticket(std::string_view subcommand);
/// For `wait`, which stands behind everybody, unseen, and holds nothing.
Ticket onlookers_ticket();

/// The Slurm job that this process is in.
std::optional<std::string> own_job_id();

/// `gputare lock` made it for this job, as its user or as root; or outside any job, for this user.
bool is_own_standing_lock(const SeenLock& lock);

/// What other gputare commands have to say about our use of GPUs: by their leases, by their places in the
/// queue, and by their locks.
class Reservation {
 public:
  Reservation(const Options& options, Ticket ticket);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  /// Where CMD gets only some MIG instances of a GPU, others may have the rest meanwhile.
  void narrow_to(const Hello& hello, const std::vector<std::string>& instances);

  /// Queues for these, and reads what the others are doing.
  void want(std::vector<std::string> gpus, bool stand_aside = false);
  /// As of that reading. The text does not name the GPU.
  [[nodiscard]] std::optional<Obstacle> obstacle(const std::string& gpu) const;
  /// The part of that which may last: another's `gputare lock`.
  [[nodiscard]] bool is_reserved(const std::string& gpu) const;

  /// Tells the holders of just these GPUs that somebody waits for them.
  void knock(const std::vector<std::string>& gpus) { knock_.on(gpus); }

  /// All or none. It does not ask whose turn it is.
  bool take(const std::vector<std::string>& gpus);
  /// From here on `want` gives back nothing that is held now, so nobody comes between two runs.
  void keep() { keeps_ = lease_.ticket().holds(); }
  /// Shows that the GPUs that we hold are in use.
  void note_use();
  /// Lets go of them for good, though the run goes on.
  void give_way();

  /// The journal, as of the last `want` or `take`.
  [[nodiscard]] const std::vector<SeenLock>& locks() const { return locks_; }
  /// We run under it without having made it.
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
  Knock knock_{options_.state_dir};
  std::vector<SeenLock> locks_;
  /// Their flocks were held when we last tried.
  std::set<std::string> refused_gpus_;
  Time refused_at_;
  bool keeps_ = false;
};

}  // namespace gputare
