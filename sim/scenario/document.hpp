#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "sim/scenario/keys.hpp"

namespace gputare::sim {

/// A scenario's TOML, not yet understood.
struct Document {
  Keys node;
  std::vector<Keys> events;
};

Result<Document> parse_document(std::string_view toml, const std::string& file_name);

}  // namespace gputare::sim
