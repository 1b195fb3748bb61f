#pragma once

#include <optional>
#include <string>

#include "base/os/files.hpp"
#include "record/model/process.hpp"

namespace gputare {

/// A process's container, with the names that /proc and the runtimes' and the kubelet's files give.
std::optional<Container> read_container(const Path& procfs, const ProcessFacts& process);

/// When the oldest process in a container started. It reads all of /proc.
std::optional<std::uint64_t> read_container_start(const Path& procfs, const std::string& id);

/// Asks the runtime's client, if PATH has one, for a container's name. Returns nothing for a container in a
/// pod.
std::optional<std::string> ask_container_name(const Container& container, Seconds limit);

}  // namespace gputare
