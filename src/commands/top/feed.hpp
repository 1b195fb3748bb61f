#pragma once

#include "base/result.hpp"
#include "commands/top/screen.hpp"

namespace gputare::top {

/// Where the scenes come from. A feed gets its news while its owner polls the supervisor.
class Feed {
 public:
  virtual ~Feed() = default;

  /// When the next scene should be made. News may bring that forward.
  [[nodiscard]] virtual Time due() const = 0;
  virtual Scene scene() = 0;
  virtual void press(Key /*key*/) {}
};

}  // namespace gputare::top
