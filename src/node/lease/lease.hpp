#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "node/lease/lease_files.hpp"
#include "node/lease/remote_queue.hpp"

namespace gputare {

/// What shows that a command was started inside a run.
struct Descent {
  /// The value of GPUTARE_RUN_ID.
  std::optional<std::string> run_id;
  /// This process and its ancestors. They are needed since sudo and `env -i` drop the variable, and `start`
  /// cannot set it.
  std::vector<ProcessId> lineage;
};

/// One reading of the other commands' tickets, as this command's ticket sees them. It reads no file and no
/// clock.
class Queue {
 public:
  Queue() = default;
  Queue(std::vector<SeenTicket> others, const Ticket& ours, const Descent& descent);

  [[nodiscard]] bool is_around_us(const std::string& run_id) const;
  /// Whether a run that encloses this command holds the GPU.
  [[nodiscard]] bool is_lent(const std::string& gpu) const;

  /// Returns the run that holds the GPU, unless an enclosing run holds it.
  [[nodiscard]] const SeenTicket* holder(const std::string& gpu) const;
  /// Returns the earlier runs that wait for the GPU, first to last.
  [[nodiscard]] std::vector<const SeenTicket*> ahead(const std::string& gpu) const;
  /// Whether an earlier run wants the GPU, but stands aside.
  [[nodiscard]] bool is_yielded(const std::string& gpu) const;

  [[nodiscard]] std::span<const SeenTicket> others() const { return others_; }

 private:
  [[nodiscard]] bool overlaps(const SeenTicket& other, const std::string& gpu) const;
  [[nodiscard]] bool came_first(const SeenTicket& other, const std::string& gpu) const;

  /// The other tickets, first to last.
  std::vector<SeenTicket> others_;
  std::vector<std::string> around_us_;
  Seconds place_{0};
  std::string run_id_;
  std::vector<Slice> slices_;
};

/// Returns a printable text such as "a gputare run (pid 4100, user ana): bench".
std::string describe(const SeenTicket& seen);

/// Exclusive use of GPUs among the gputare commands of a node, whoever runs them. STATE/leases has a file for
/// each GPU, whose flock alone says who has the GPU, and tickets, which say whose turn it is. No function
/// here waits for another command, and a lease ends when its process does.
class Lease {
 public:
  /// Joins the queue. With a ticket that has no run id it only reads the queue, and writes nothing.
  Lease(const Path& state_dir, Ticket ticket, Descent descent);

  /// For a container with a state folder of its own: from now on, the command is in the node's queue too.
  void extend_to(RemoteQueue node) { node_.emplace(std::move(node)); }
  /// For a rootless container that shares the node's state folder. It is in the queue already, but cannot
  /// tell whose the locks there are.
  void hear_of_locks_from(RemoteQueue node) {
    extend_to(std::move(node));
    shares_nodes_queue_ = true;
  }
  [[nodiscard]] RemoteQueue* remote() { return node_ ? &*node_ : nullptr; }
  /// For the daemon, which keeps the ticket for this user.
  void give_ticket_to(unsigned uid) const;

  /// The ticket that other commands see after the next `publish` or `refresh`.
  [[nodiscard]] Ticket& ticket() { return ticket_; }
  [[nodiscard]] const Ticket& ticket() const { return ticket_; }
  void publish();
  [[nodiscard]] bool has_lost_the_daemon() const { return node_ && node_->is_lost(); }
  /// Whether somebody outside this container wants the verdict so far.
  [[nodiscard]] bool has_remote_onlookers() const { return node_ && node_->has_onlookers(); }
  /// Publishes the run's verdict so far, or takes it back.
  void share(std::optional<SoFar> so_far);

  /// Publishes this ticket, and then reads the other tickets.
  void refresh();
  [[nodiscard]] const Queue& queue() const { return queue_; }
  /// The node's locks at the last `refresh`, if the daemon has had to tell them.
  [[nodiscard]] const std::vector<SeenLock>& remote_locks() const { return remote_locks_; }
  [[nodiscard]] FollowedTicket follow(const std::string& run_id) const { return {folder_, run_id}; }

  /// Takes all of these GPUs or none, whatever the queue says. The error is the GPU that somebody holds.
  tl::expected<void, std::string> take(std::vector<std::string> gpus);
  void let_go();

  /// Why a ticket or a lease file could not be made. A GPU that cannot be leased counts as taken, since the
  /// gate and the verdict still protect the run.
  [[nodiscard]] std::optional<Error> failure() const;

 private:
  [[nodiscard]] Ticket ticket_for_node() const;
  void add_nodes_tickets(std::vector<SeenTicket>& tickets);
  bool take_file(const std::string& uuid, int operation);
  void note_failure(const Path& path, SystemError error);

  Path folder_;
  Ticket ticket_;
  Descent descent_;
  TicketReader reader_;
  Queue queue_;
  std::optional<Error> failure_;
  std::optional<RemoteQueue> node_;
  bool shares_nodes_queue_ = false;
  std::vector<SeenLock> remote_locks_;
  std::optional<OwnTicket> own_;
  /// The files come after `own_`, so that the GPUs are free by the time the ticket goes.
  std::vector<UniqueFd> files_;
};

}  // namespace gputare
