#pragma once

#include <optional>

#include "record/model/message.hpp"

namespace gputare {

/// A supervisor that is stopped, as by Ctrl-Z, cannot give up its GPUs. So when its hold seems to be over,
/// the agent lets it run until it has seen to that, and then stops it again. CMD is not signalled.
class SupervisorWaker {
 public:
  void tick(const Open& setup, Time now);

 private:
  std::optional<Time> woken_at_;
};

}  // namespace gputare
