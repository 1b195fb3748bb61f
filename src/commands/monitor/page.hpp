#pragma once

#include <string>

#include "commands/monitor/exposition.hpp"
#include "commands/monitor/page_data.hpp"

namespace gputare::monitor {

/// Adds the metrics whose names begin with gputare_. Those names are never changed or given another meaning.
void add_own_metrics(Page& page, const PageData& data);

/// Adds dcgm-exporter's default metrics, in its units and with its labels, but with one series for a GPU
/// however many jobs share it.
void add_dcgm_metrics(Page& page, const PageData& data);

}  // namespace gputare::monitor
