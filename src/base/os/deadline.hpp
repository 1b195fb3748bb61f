#pragma once

#include <functional>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"

namespace gputare {

using TakeLine = std::function<void(std::string_view)>;

/// Does `work` in a child, hands the lines that it sends to `take`, and returns by `deadline`. The child has
/// none of our streams, so our caller waits for nothing if it stays stuck in the kernel, as it can on a file
/// in /proc, on a network folder, or in a lookup of a user's name. Returns false if time ran out. `take` may
/// move the deadline.
Result<bool> do_by(const Time& deadline, const std::function<void(const TakeLine& send)>& work,
                   const TakeLine& take);

}  // namespace gputare
