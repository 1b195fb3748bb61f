#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/model/process.hpp"

namespace gputare {

/// Recognises a command line that has an engine run something, or that waits on a container: `docker run
/// --name a`, `podman exec a`, `docker compose up`, `nerdctl wait a`. The PID and the start are left unset.
std::optional<ContainerClient> parse_container_client(std::span<const std::string> words);

/// Finds the container clients among these processes of our own PID namespace. Parents must come first.
std::vector<ContainerClient> find_container_clients(std::span<const ProcessId> processes);

}  // namespace gputare
