#include "judge/verdict/outline.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/overloaded.hpp"

namespace gputare {

bool Outline::is_in_place(const Event::Body& body) const {
  if (has<RunEnded>()) return false;
  const bool started = has<CommandStarted>();
  return std::visit(Overloaded{
                        [&](const RunStarted&) { return std::ranges::count(seen_, true) == 0; },
                        [&](const Hello&) { return !started || is_of_a_log_; },
                        [&](const Selected&) { return !started || is_of_a_log_; },
                        [&](const GateEnded&) { return !started; },
                        [&](const Locked&) { return !started; },
                        [&](const CommandStarted&) { return !started && !has<CommandEnded>(); },
                        [&](const CommandEnded&) { return !has<CommandEnded>(); },
                        [](const auto&) { return true; },
                    },
                    body);
}

bool Outline::admit(const Event::Body& body) {
  if (is_in_place(body)) {
    seen_.at(body.index()) = true;
    if (const auto* const header = std::get_if<RunStarted>(&body)) is_of_a_log_ = header->log.has_value();
    return true;
  }
  if (!misplaced_) misplaced_ = std::visit([](const auto& event) { return std::string{event.tag}; }, body);
  return false;
}

std::optional<std::string> Outline::damage() const {
  const auto lacks = [](std::string_view tag) { return fmt::format("it has no \"{}\" event", tag); };
  if (misplaced_) return fmt::format("a \"{}\" event is out of place", *misplaced_);
  if (!has<RunStarted>()) return lacks(RunStarted::tag);
  if (!has<Hello>()) return lacks(Hello::tag);
  if (!has<GateEnded>()) return lacks(GateEnded::tag);
  if (!has<CommandStarted>()) return lacks(CommandStarted::tag);
  if (has<RunEnded>() && !has<CommandEnded>()) return lacks(CommandEnded::tag);
  if (has<Released>() && !has<Locked>()) return lacks(Locked::tag);
  return std::nullopt;
}

}  // namespace gputare
