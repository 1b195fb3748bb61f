#include "commands/health/deadline.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "base/os/child_process.hpp"
#include "base/text.hpp"
#include "session/client/agent_client.hpp"

namespace gputare::health {

// A report crosses the pipe as its lines, each behind a '>', and then its exit status alone. The milliseconds
// that the driver's start has taken cross it behind a '+'.
Result<HealthReport> answer_by(Time start, const CheckOptions& options,
                               const std::function<void(const Deadline&, const Offer&)>& work) {
  Deadline deadline{after(start, options.timeout)};
  const auto postpone = [&](Seconds allowed) {
    if (!options.timeout_is_given) deadline.time = after(start, options.timeout + allowed);
  };
  const auto in_child = [&](const TakeLine& send) {
    deadline.allow_for_start = [&](Seconds allowed) {
      postpone(allowed);
      send(fmt::format("+{:.0f}", allowed / 1ms));
    };
    work(deadline, [&](const HealthReport& answer) {
      auto lines = split(answer.text, '\n');
      if (lines.back().empty()) lines.pop_back();
      std::string message;
      for (const auto line : lines) message += fmt::format(">{}\n", line);
      send(message + std::to_string(answer.exit_code));
    });
  };
  std::optional<HealthReport> last;
  std::string text;
  StartNotice notice;
  const auto ended = do_by(deadline.time, in_child, [&](std::string_view line) {
    if (line.starts_with('+')) {
      const Seconds allowed = parse_integer<int>(line.substr(1)).value_or(0) * 1ms;
      postpone(allowed);
      notice.note(allowed);
    }
    if (line.starts_with('>')) text.append(line.substr(1)).push_back('\n');
    if (const auto code = parse_integer<int>(line)) last = {*code, std::exchange(text, "")};
  });
  if (!ended) return fail(ended.error());
  if (!last)
    return fail("gputare did not get as far as looking", "the host may be overloaded; raise --timeout");
  return *last;
}

}  // namespace gputare::health
