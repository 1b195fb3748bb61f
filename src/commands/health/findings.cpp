#include "commands/health/findings.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gputare::health {

void Notes::add(State state, std::string message, std::string next_step) {
  Finding finding{state, check_, gpu_, {std::move(message), std::move(next_step)}};
  // The readings of one check often fail together.
  const bool is_said = std::ranges::any_of(findings_, [&](const Finding& other) {
    return other.check == check_ && other.gpu == gpu_ && other.text == finding.text;
  });
  if (!is_said) findings_.push_back(std::move(finding));
}

void Notes::add_missing(Missing why, std::string_view what) {
  if (why == Missing::not_supported) return add(State::skipped, "not offered");
  if (why == Missing::asleep) return add(State::skipped, "asleep");
  add(why == Missing::device_lost ? State::critical : State::unknown,
      fmt::format("its {} cannot be read ({})", what, name_of(why)), "see gputare doctor, and dmesg");
}

State worst_of(const std::vector<Finding>& findings) {
  State worst = State::ok;
  for (const Finding& finding : findings) worst = std::max(worst, finding.state);
  return worst;
}

}  // namespace gputare::health
