#pragma once

#include "node/driver/amd/process_list.hpp"
#include "record/model/event.hpp"

namespace gputare::amd {

/// Adds whether each of KFD's processes has a queue, and how much they have migrated into this GPU's memory.
void add_kfd_details(ProcessesListed& listed, const ProcessSources& sources);

}  // namespace gputare::amd
