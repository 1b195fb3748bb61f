#pragma once

namespace gputare {

/// The process that goes on with the script once we have returned. That is not always our parent: a wrapper
/// such as timeout, or the subshell of a $(...), ends when we do.
int calling_shell();

}  // namespace gputare
