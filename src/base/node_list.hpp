#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gputare {

/// Orders names by the number that they end in: n2 before n10.
bool node_before(std::string_view a, std::string_view b);

/// Formats node names as Slurm does, each once: "n[1-40,42],login". A long list is cut short: "n[1,3,5] and
/// 200 more".
std::string node_list(std::vector<std::string> names);

}  // namespace gputare
