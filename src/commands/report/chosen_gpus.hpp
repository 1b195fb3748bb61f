#pragma once

#include <string>

#include "record/model/event.hpp"

namespace gputare {

/// The same events, with the selection narrowed to the GPUs that a --gpus list names on each node.
EventSource with_chosen_gpus(EventSource source, std::string list);

}  // namespace gputare
