#pragma once

#include <span>
#include <string>

#include "output/style.hpp"
#include "record/model/event.hpp"

namespace gputare {

struct ProfileRow {
  /// "0", or "node3:0".
  std::string gpu;
  const Profiled& profiled;
};

/// The profiling counters as a table, and below it the reason for each GPU that has none. The text is empty
/// if there is no row.
std::string render_profiles(std::span<const ProfileRow> rows, const Style& style);

}  // namespace gputare
