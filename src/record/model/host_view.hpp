#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/names.hpp"
#include "base/reading.hpp"
#include "record/model/hold.hpp"
#include "record/model/lock.hpp"
#include "record/model/process.hpp"

// What a container and `gputare daemon` say to each other, once the daemon has granted a `OpenView` or a
// `JoinQueue`. A container's image and its node may be of different releases, so keep these keys and their
// meanings, and add only keys that a reader may ignore and a writer may leave out.

namespace gputare {

/// The daemon's answer to each line that comes on a GPU's channel.
struct HostList {
  /// The number of processes, or the reason why the driver would not list them.
  Reading<Count> count;
  /// Those in the client's PID namespace have the PIDs that the client knows them by, and the client looks
  /// them up itself. The others are anonymous.
  std::vector<GpuProcess> processes;
  std::optional<Bytes> managed_memory;
};

enum class QueueStep {
  publish,  // shows the ticket to the node
  survey,   // does that, and is answered with the node's tickets and locks
  take,     // leases all of `gpus` or none, and is answered
  let_go,
  want,   // tells those who hold `gpus` that somebody waits
  share,  // publishes the ticket's verdict so far, which is no use of the GPUs
};

constexpr auto names(QueueStep /*tag*/) {
  return std::to_array<Named<QueueStep>>({{QueueStep::publish, "publish"},
                                          {QueueStep::survey, "survey"},
                                          {QueueStep::take, "take"},
                                          {QueueStep::let_go, "let-go"},
                                          {QueueStep::want, "want"},
                                          {QueueStep::share, "share"}});
}

/// What a command in a container has the daemon do in the node's queue.
struct QueueCall {
  QueueStep step = QueueStep::publish;
  std::optional<Ticket> ticket;
  std::vector<std::string> gpus;
  /// The ids of the runs that the client knows of already. Any other run gets a made-up id, since a run's id
  /// is enough to pass for a part of that run.
  std::vector<std::string> known_runs;
};

/// The daemon's answer to a `QueueCall`. It also comes unasked, whenever one of its last two members changes.
struct QueueNews {
  bool is_answer = false;
  std::vector<Ticket> tickets;
  std::vector<SeenLock> locks;
  /// After `take`, a GPU that somebody else has leased.
  std::optional<std::string> refused;
  std::optional<HoldEnd> hold_end;
  /// Somebody on the node wants the run's verdict so far.
  bool has_onlookers = false;
};

}  // namespace gputare
