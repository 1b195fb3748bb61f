#pragma once

#include <memory>
#include <optional>

#include "base/result.hpp"
#include "sim/node/library.hpp"
#include "sim/node/server.hpp"
#include "sim/scenario/scenario.hpp"

namespace gputare::sim {

struct BootedNode {
  std::unique_ptr<SharedNode> shared;
  std::unique_ptr<Server> server;
  /// Why the sysfs tree is plain files, if the scenario would have liked FUSE.
  std::optional<Error> no_fuse;
};

/// Fills an empty folder with a node that is ready for its first reader.
Result<BootedNode> boot(const Folder& folder, const Scenario& scenario, const Library& library);

}  // namespace gputare::sim
