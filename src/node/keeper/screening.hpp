#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/lease/lease_files.hpp"
#include "record/model/host_view.hpp"

// Decides what the daemon tells a container, and what it believes of one. Every answer is built up from
// nothing, so that a member which is added to a process, a ticket or a lock stays on the host.

namespace gputare {

/// Gives each host PID a number that is above every PID. It is the same on all of a client's GPUs.
class PidDisguise {
 public:
  explicit PidDisguise(std::uint64_t secret) : secret_(secret) {}

  [[nodiscard]] int operator()(int pid) const;

 private:
  std::uint64_t secret_;
};

/// One of the client's own processes, under the PID that it has in the client's namespace.
GpuProcess as_insider(const GpuProcess& process, int local_pid);

/// Any other process. All that is left is its memory, its times, and whether it draws, without which a
/// desktop would pass for a load.
GpuProcess as_anonymous(const GpuProcess& process, const PidDisguise& disguise);

/// A client in the node's queue, as the kernel and its descriptors show it.
struct QueueGuest {
  ProcessId process;
  unsigned uid = 0;
  std::optional<std::string> job_id;
  /// The GPUs that it has proved to be its own.
  std::vector<std::string> gpus;

  /// Returns those of `asked` that are its own, each once.
  [[nodiscard]] std::vector<std::string> own_among(const std::vector<std::string>& asked) const;
};

/// The ticket that the node sees for the guest.
Ticket vet_ticket(const Ticket& claimed, const QueueGuest& guest);

/// Keeps of the node's tickets and locks what concerns a guest's GPUs, and takes the names out.
class QueueScreen {
 public:
  explicit QueueScreen(const QueueGuest& guest) : guest_(guest) {}

  QueueNews news(const std::vector<SeenTicket>& tickets, const std::vector<SeenLock>& locks,
                 const std::vector<std::string>& known_runs);

 private:
  const QueueGuest& guest_;
  /// The made-up id of each run that was in the last news.
  std::map<std::string, std::string> aliases_;
  std::uint64_t aliases_made_ = 0;
};

}  // namespace gputare
