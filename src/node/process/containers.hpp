#pragma once

#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "node/process/own_processes.hpp"
#include "record/model/event.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// Recognises a command line that has an engine run something, or that waits on a container: `docker run
/// --name a`, `podman exec a`, `docker compose up`, `nerdctl wait a`. The PID and the start are left unset.
std::optional<ContainerClient> parse_container_client(std::span<const std::string> words);

/// Finds the container clients among these processes of our own PID namespace. Parents must come first.
std::vector<ContainerClient> find_container_clients(std::span<const ProcessId> processes);

/// A process's container, with the names that /proc and the runtimes' and the kubelet's files give.
std::optional<Container> read_container(const Path& procfs, const ProcessFacts& process);

/// When the oldest process in a container started. It reads all of /proc.
std::optional<std::uint64_t> read_container_start(const Path& procfs, const std::string& id);

/// Asks the runtime's client, if PATH has one, for a container's name. Returns nothing for a container in a
/// pod.
std::optional<std::string> ask_container_name(const Container& container, Seconds limit);

/// Adds to process lists what is needed to tell CMD's containers from others. One watch serves all of a
/// node's GPUs, from any thread. While no other container uses a GPU, it does nothing.
class ContainerWatch {
 public:
  struct Config {
    Path procfs;
    /// Whether to ask for every container's name, and not only while one of CMD's clients gives a name.
    bool needs_names = false;
    Seconds lookup_timeout{0};
  };

  ContainerWatch(Config config, OwnProcesses own);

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
  void search_for_clients(const ProcessId& process, Time now);
  void forget_ended(Time now);

  const Config config_;
  const OwnProcesses own_;
  const std::optional<Container> own_container_;

  std::mutex mutex_;
  std::map<std::string, Known> containers_;
  std::vector<ContainerClient> clients_;
  /// The processes that have prompted a search for clients, and when each was last listed.
  std::map<ProcessId, Time> met_;
  Time last_new_process_;
  Time last_search_;
};

}  // namespace gputare
