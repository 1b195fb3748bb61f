// PIDs across namespaces. Each `work` locks its own byte of one file, and the kernel tells any
// other process the lock's holder in that process's own numbering.
#pragma once

#include <cstdint>
#include <optional>

#include "sim/model/folder.hpp"
#include "sim/model/node.hpp"

namespace gputare::sim {

/// The inode that names this process's PID namespace; 0 without /proc.
std::uint64_t own_pid_namespace();

/// The lock lasts until this process closes any descriptor of the file.
bool publish_pid(int pid_file, int client_key);

/// The client's PID as this process would see it. None if it lies outside our namespace.
std::optional<int> visible_pid(const Folder& folder, const Node& node, const Client& client);

}  // namespace gputare::sim
