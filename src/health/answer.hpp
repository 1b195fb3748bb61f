#pragma once

#include <functional>
#include <string>

#include "base/result.hpp"
#include "base/time.hpp"

namespace gputare::health {

/// What a command prints, and its exit status.
struct Answer {
  int exit_code = 0;
  std::string text;
};

using Offer = std::function<void(const Answer&)>;

/// Does `work` in a child, and returns by `deadline` with the last answer that it has offered. So before each
/// step that may hang or crash, the work offers what is to be said if it does.
Result<Answer> answer_by(Time deadline, const std::function<void(const Offer&)>& work);

}  // namespace gputare::health
