#include "session/workload/interim_verdict.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <tuple>

#include "record/codec/codec.hpp"

namespace gputare {
namespace {

/// With no more than this, a verdict fits one write to a pipe, and one order to a node runner.
constexpr std::size_t most_gpus_blamed = 32;
/// The pause after a verdict is this many times its cost, so it takes at most 0.5% of a core.
constexpr double rest_per_verdict_cost = 200;

// Samples may be held back for a window, so a gap that reaches the present is not known to be one,
// unless a call has been seen to hang.
bool is_premature(const Finding& finding, Seconds now) {
  if (finding.rule == RuleId::sibling || finding.rule == RuleId::gpu_unused) return true;
  return finding.rule == RuleId::telemetry_gap &&
         (finding.cause == "incomplete" || (finding.cause == "no-samples" && finding.end >= now));
}

void add_once(std::vector<std::string>& words, std::string_view word) {
  if (std::ranges::count(words, word) == 0) words.emplace_back(word);
}

}  // namespace

SoFar so_far_in(const Summary& summary) {
  SoFar so_far;
  for (const Finding& finding : summary.findings) {
    if (finding.effect <= Effect::note || is_premature(finding, summary.command_duration.value_or(0s) - 1ms))
      continue;
    const Verdict verdict =
        finding.effect == Effect::contaminated ? Verdict::contaminated : Verdict::inconclusive;
    if (verdict < so_far.verdict) continue;
    so_far.verdict = verdict;
    add_once(so_far.rules, name_of(finding.rule));
    if (finding.gpu && so_far.gpus.size() < most_gpus_blamed) add_once(so_far.gpus, *finding.gpu);
  }
  return so_far;
}

InterimVerdict::InterimVerdict(Supervisor& supervisor, Target& target)
    : supervisor_(supervisor), target_(target), children_(supervisor.on_child([this](int pid, int status) {
        if (pid == copy_ && !WIFCONTINUED(status)) take_answer();
      })) {}

void InterimVerdict::update(Judge& judge, bool is_wanted) {
  const Time now = BootClock::now();
  if (now >= next_check_) {
    next_check_ = after(now, onlooker_check_interval);
    has_onlookers_ = target_.has_onlookers();
    if (!has_onlookers_ && !is_wanted) {
      latest_.reset();
    } else if (copy_ == 0 && now >= rested_at_) {
      ask_a_copy(judge);
    }
  }
  share(has_onlookers_ ? latest_ : std::nullopt);
}

// Concluding uses the judge up, so a copy of the supervisor does it.
void InterimVerdict::ask_a_copy(Judge& judge) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return;
  answer_ = UniqueFd{ends[0]};
  const UniqueFd to_supervisor{ends[1]};
  const int pid = supervisor_.fork_copy();
  copy_ = std::max(pid, 0);
  if (pid != 0) return;
  std::ignore = write_all(to_supervisor.get(), encode(Ticket{.so_far = so_far_in(judge.finish())}));
  ::_exit(0);
}

void InterimVerdict::take_answer() {
  copy_ = 0;
  rested_at_ = after(BootClock::now(), supervisor_.cost_of_last_copy() * rest_per_verdict_cost);
  std::array<char, PIPE_BUF> text{};
  const auto size = ::read(answer_.get(), text.data(), text.size());
  answer_.reset();
  latest_ =
      decode_ticket({text.data(), size > 0 ? static_cast<std::size_t>(size) : 0}).value_or(Ticket{}).so_far;
}

void InterimVerdict::share(const std::optional<SoFar>& so_far) {
  if (so_far == shared_) return;
  shared_ = so_far;
  target_.share(so_far);
}

}  // namespace gputare
