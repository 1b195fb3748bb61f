#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Slurm's short form for many nodes: "gpu[01-03,07],login".

namespace gputare {

/// Nothing if it is malformed, or names more nodes than a cluster has.
std::optional<std::vector<std::string>> expand_hostlist(std::string_view list);

}  // namespace gputare
