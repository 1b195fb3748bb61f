#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "node/lease/queue.hpp"

namespace gputare {

/// Exclusive use of GPUs among the gputare commands of a node, whoever runs them. STATE/leases has a file
/// for each GPU, whose flock alone says who has it, and tickets, which say whose turn it is. Nothing here
/// waits, and all of it goes when the process does.
class Lease {
 public:
  /// Joins the queue. With a ticket that has no run id it only reads the queue, and writes nothing.
  Lease(const Path& state_dir, Ticket ticket, Descent descent);

  /// What the others see, as of the next `publish` or `refresh`.
  [[nodiscard]] Ticket& ticket() { return ticket_; }
  [[nodiscard]] const Ticket& ticket() const { return ticket_; }
  void publish();

  /// Publishes, then reads the others' tickets.
  void refresh();
  [[nodiscard]] const Queue& queue() const { return queue_; }
  [[nodiscard]] FollowedTicket follow(const std::string& run_id) const { return {folder_, run_id}; }

  /// All or none, whatever the queue says. The error is the GPU that somebody holds.
  tl::expected<void, std::string> take(std::vector<std::string> gpus);
  void let_go() { files_.clear(); }

  /// Why some of this did not work. What cannot be leased counts as taken: the gate and the verdict remain.
  [[nodiscard]] const std::optional<Error>& failure() const { return failure_; }

 private:
  bool take_file(const std::string& uuid, int operation);
  void note_failure(const Path& path, SystemError error);

  Path folder_;
  Ticket ticket_;
  Descent descent_;
  TicketReader reader_;
  Queue queue_;
  std::optional<Error> failure_;
  std::optional<OwnTicket> own_;
  /// After `own_`, so that the GPUs are free by the time the ticket goes.
  std::vector<UniqueFd> files_;
};

}  // namespace gputare
