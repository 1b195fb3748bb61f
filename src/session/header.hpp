#pragma once

#include <string>
#include <vector>

#include "record/model/event.hpp"

namespace gputare {

std::string new_run_id();

/// Makes a new run's first event, with a fresh id.
RunStarted make_header(std::vector<std::string> command, Policy policy);

}  // namespace gputare
