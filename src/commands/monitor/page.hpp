#pragma once

#include <string>

#include "commands/monitor/exposition.hpp"
#include "commands/monitor/snapshot.hpp"

namespace gputare::monitor {

/// The names that begin with gputare_. They are never changed or given another meaning.
void add_own_metrics(Page& page, const Snapshot& snapshot);

/// dcgm-exporter's default metrics, in its units and with its labels, but with one series for a GPU however
/// many jobs share it.
void add_dcgm_metrics(Page& page, const Snapshot& snapshot);

}  // namespace gputare::monitor
