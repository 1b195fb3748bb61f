#pragma once

// What several commands print about the GPUs themselves.

#include <span>
#include <string>
#include <vector>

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

/// A warning for each GPU that is on the PCI bus with no driver, and so in none of gputare's lists. If the
/// host lacks a vendor's driver altogether, its GPUs are taken to be off by choice and get no warning, unless
/// the host has no other GPU.
std::vector<Error> unbound_gpu_warnings(const Hello& hello);

}  // namespace gputare
