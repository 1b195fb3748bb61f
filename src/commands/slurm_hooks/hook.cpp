#include "commands/slurm_hooks/hook.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iterator>

#include "base/os/deadline.hpp"
#include "commands/slurm_hooks/conclusion.hpp"
#include "commands/slurm_hooks/logs.hpp"
#include "commands/slurm_hooks/steps.hpp"
#include "output/console.hpp"
#include "session/client/slow_start.hpp"

namespace gputare::hooks {
namespace {

constexpr Seconds usual_prolog_timeout = 5s;
constexpr Seconds usual_epilog_timeout = 45s;

/// The end of a hook's time is kept for what must still follow if the step before it overruns.
struct Deadlines {
  Time for_waiting;
  Time for_the_steps;
  Time for_the_logs;
};

/// A timeout that the site has given holds whatever happens. The usual ones leave out the driver's start.
Deadlines share_out(Time start, std::optional<Hook> hook, const HookOptions& options, Seconds start_time) {
  const Seconds limit = hook == Hook::epilog
                            ? options.epilog_timeout.value_or(usual_epilog_timeout + start_time)
                            : options.prolog_timeout.value_or(usual_prolog_timeout + start_time);
  const Seconds margin = std::min<Seconds>(limit / 20, 500ms);
  return {after(start, limit - 4 * margin), after(start, limit - 2 * margin), after(start, limit - margin)};
}

Outcome inspect_node(Hook hook, const Job& job, const Options& options, Time start) {
  Deadlines deadlines = share_out(start, hook, options.hooks, 0s);
  const auto work = [&](const TakeLine& send) {
    Progress progress{[&](const Outcome& so_far) {
      deadlines = share_out(start, hook, options.hooks, so_far.start_time);
      send(encode_outcome(so_far));
    }};
    take_steps(hook, job, options, deadlines.for_waiting, progress);
  };
  Outcome outcome;
  StartNotice notice;
  const auto in_time = do_by(deadlines.for_the_steps, work, [&](std::string_view line) {
    outcome = decode_outcome(line).value_or(outcome);
    deadlines = share_out(start, hook, options.hooks, outcome.start_time);
    notice.note(outcome.start_time);
  });
  if (!in_time) {
    outcome.notices.push_back({HookCondition::error, in_time.error()});
  } else if (!outcome.stage.empty()) {
    outcome.notices.push_back(
        {*in_time ? HookCondition::error : HookCondition::timeout,
         {fmt::format("{} while {}", *in_time ? "its worker died" : "time ran out", outcome.stage),
          "look in dmesg for GPU errors, hung tasks or a lack of memory"}});
  }
  return outcome;
}

void announce(const Conclusion& conclusion, const Options& options, Time deadline) {
  const auto lines = conclusion_lines(conclusion);
  const auto logged = write_logs(lines, options.hooks, deadline);
  for (const auto& line : lines) print_message(fmt::format("gputare: {}\n", line.text));
  if (!logged) warn(logged.error());
  if (options.json) print(conclusion_json(conclusion));
}

}  // namespace

int run_hook(std::optional<Hook> hook, Options options, const std::optional<Error>& misuse, Time start) {
  std::signal(SIGPIPE, SIG_IGN);  // Death by a signal would drain the node.
  HookOptions& own = options.hooks;
  if (misuse) {
    own.kill = false;
    std::erase_if(own.drain_on, [](HookCondition condition) { return condition != HookCondition::error; });
  }

  Conclusion conclusion{.hook = hook};
  auto& notices = conclusion.outcome.notices;
  if (const auto job = hook ? std::optional{read_job(*hook)} : std::nullopt; job && *job) {
    conclusion.job_id = (*job)->id;
    conclusion.outcome = inspect_node(*hook, **job, options, start);
  } else if (job) {
    notices.push_back({HookCondition::error, job->error()});
  }
  if (misuse) notices.insert(notices.begin(), {HookCondition::error, *misuse});
  conclusion.duration = BootClock::now() - start;
  std::ranges::set_intersection(conclusion.outcome.conditions(), own.drain_on,
                                std::inserter(conclusion.drains_for, conclusion.drains_for.end()));
  announce(conclusion, options, share_out(start, hook, own, conclusion.outcome.start_time).for_the_logs);
  return conclusion.exit_code();
}

}  // namespace gputare::hooks
