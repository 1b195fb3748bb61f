#include "health/answer.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/text.hpp"
#include "os/deadline.hpp"

namespace gputare::health {

// An answer crosses the pipe as its lines, each behind a '>', and then its exit status alone.
Result<Answer> answer_by(Time deadline, const std::function<void(const Offer&)>& work) {
  const auto in_child = [&](const TakeLine& send) {
    work([&](const Answer& answer) {
      auto lines = split(answer.text, '\n');
      if (lines.back().empty()) lines.pop_back();
      std::string message;
      for (const auto line : lines) message += fmt::format(">{}\n", line);
      send(message + std::to_string(answer.exit_code));
    });
  };
  std::optional<Answer> last;
  std::string text;
  const auto ended = do_by(deadline, in_child, [&](std::string_view line) {
    if (line.starts_with('>')) text.append(line.substr(1)).push_back('\n');
    if (const auto code = parse_integer<int>(line)) last = {*code, std::exchange(text, "")};
  });
  if (!ended) return fail(ended.error());
  if (!last)
    return fail("gputare did not get as far as looking", "the host may be overloaded; raise --timeout");
  return *last;
}

}  // namespace gputare::health
