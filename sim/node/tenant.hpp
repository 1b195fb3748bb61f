// A tenant's process. It only needs to be there, with the right name: the server plays its load.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "base/result.hpp"
#include "sim/model/folder.hpp"
#include "sim/model/node.hpp"

namespace gputare::sim {

struct TenantProcess {
  pid_t pid;
  /// Each side sees the other's end as a hang-up.
  UniqueFd socket;
};

/// Opens the device files that a process on these GPUs holds.
std::vector<UniqueFd> open_devices(const Folder& folder, const Node& node, GpuSet gpus);

/// Executes this program again under the tenant's name, and returns once /proc shows that name.
Result<TenantProcess> spawn_tenant(const Folder& folder, const Node& node, const Client& tenant);

bool is_tenant_process();
/// Its whole life.
int be_tenant(const Path& name);

}  // namespace gputare::sim
