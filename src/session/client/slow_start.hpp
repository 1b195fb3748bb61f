#pragma once

#include <optional>
#include <span>

#include "record/model/message.hpp"

// Without persistence mode, NVIDIA's driver takes 25 to 35 s to start on a healthy node of eight GPUs.

namespace gputare {

/// A start that takes this long is worth a word.
constexpr Seconds slow_start = 2s;

/// How long the agent that sent these has been in the driver's start, if it is there now.
std::optional<Seconds> time_in_start(std::span<const SlowCall> calls);

/// Some other time limit has run out during the start, so nothing shows that the driver hangs.
Error unfinished_start(Seconds age);
/// The start has ended, but took long.
Error finished_slow_start(Seconds duration);

/// Tells the user, once, what the wait is for.
class StartNotice {
 public:
  void note(Seconds age);

 private:
  bool told_ = false;
};

}  // namespace gputare
