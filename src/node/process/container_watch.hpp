#pragma once

#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "base/os/files.hpp"
#include "node/process/own_processes.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Adds to process lists what is needed to tell CMD's containers from others. One watch serves all of a
/// node's GPUs, from any thread. While no other container uses a GPU, it does nothing.
class ContainerWatch {
 public:
  struct Orders {
    Path procfs;
    /// Whether to ask for every container's name, and not only while one of CMD's clients gives a name.
    bool needs_names = false;
    Seconds lookup_timeout{0};
  };

  ContainerWatch(Orders orders, OwnProcesses own);

  /// Adds CMD's clients and the containers' starts, and has missing names asked for on other threads.
  void inspect(ProcessesListed& listed, Time now);
  /// Adds the names that have arrived. It waits for the others only if `patient`.
  void add_names(ProcessesListed& listed, bool patient);

 private:
  struct Known {
    std::optional<std::uint64_t> start_ticks;
    std::shared_future<std::optional<std::string>> name;
    Time last_seen;
  };

  [[nodiscard]] std::vector<ProcessFacts*> in_other_containers(ProcessesListed& listed) const;
  void look_for_clients(const ProcessId& process, Time now);
  void forget_the_departed(Time now);

  const Orders orders_;
  const OwnProcesses own_;
  const std::optional<Container> own_container_;

  std::mutex mutex_;
  std::map<std::string, Known> containers_;
  std::vector<ContainerClient> clients_;
  /// The processes that have prompted a search for clients, and when each was last listed.
  std::map<ProcessId, Time> met_;
  Time last_newcomer_;
  Time last_search_;
};

}  // namespace gputare
