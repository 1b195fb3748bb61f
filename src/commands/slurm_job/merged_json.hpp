#pragma once

#include <string>
#include <vector>

#include "commands/slurm_job/protocol.hpp"

namespace gputare {

struct NamedOutput {
  std::string node;
  NodeOutput output;
};

/// One document in the shape of the nodes' own. Their lists are joined, and each object in them gains "node".
/// "nodes" has what is not a list, and the exit code, of each; "error" is the first.
std::string merged_json(const std::vector<NamedOutput>& outputs);

}  // namespace gputare
