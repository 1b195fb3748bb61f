// A node runs beside its command, not above it, so that the command's signals and exit status need
// no forwarding and the node's tenants are no relatives of it.
//
//   this process ---- exec ----> COMMAND
//        '-- (orphaned) janitor --> server --> tenants
//
// The server ends when COMMAND does. The janitor cleans up after the server, however that ended.
#pragma once

#include <optional>

#include "base/result.hpp"
#include "sim/model/folder.hpp"
#include "sim/node/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace gputare::sim {

struct StartedNode {
  Folder folder;
  std::optional<Error> no_fuse;
};

/// Returns when the node is ready. It lasts as long as the calling process, through any `exec`.
Result<StartedNode> start_node(const Scenario& scenario, const Library& library);

/// As a container's first process we would adopt the node, and its tenants would become COMMAND's
/// descendants. So there this returns in a child, while the parent passes on signals and the status.
void step_down_from_pid_1();

}  // namespace gputare::sim
