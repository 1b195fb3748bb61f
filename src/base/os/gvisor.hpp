#pragma once

namespace gputare {

/// Whether this process runs in a gVisor sandbox, which is a single process to the host's kernel and its GPU
/// driver.
bool in_gvisor();

}  // namespace gputare
