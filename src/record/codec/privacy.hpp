#pragma once

#include <optional>

#include "record/model/event.hpp"

// A record is published with a benchmark's results, so it keeps no secrets and nobody else's arguments.

namespace gputare {

/// Leaves only the program's name of every process that is not this user's.
void hide_others_arguments(ProcessesListed& listed, std::optional<unsigned> uid);

/// A record whose policy has no `uid` was stored with whole command lines. This removes from one of its
/// events the arguments that a run no longer stores.
void hide_stored_arguments(Event& event);

}  // namespace gputare
