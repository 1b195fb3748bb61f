#pragma once

#include <poll.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "base/os/unique_fd.hpp"
#include "judge/verdict/judge.hpp"
#include "session/client/supervisor.hpp"

namespace gputare {

/// Answers the questions that a benchmark asks of its run: `gputare mark --judge` and `gputare wait
/// --in-run`.
class VerdictDesk {
 public:
  using CheckGate = std::function<GateEnded()>;

  /// `owner` and its descendants can ask.
  VerdictDesk(Supervisor& supervisor, ProcessId owner, CheckGate check_gate);

  /// The desk has work when one of these descriptors is ready, or by the deadline.
  [[nodiscard]] std::vector<pollfd> interests() const;
  [[nodiscard]] Time deadline() const;

  /// Call this just before the marks are read.
  void listen();
  /// Call this once the judge has those marks. It answers each caller for whom the GPUs have been read
  /// afresh, or have failed to be. Returns true if a caller needs a reading that no mark has asked for.
  [[nodiscard]] bool serve(Judge& judge, bool has_new_marks);
  [[nodiscard]] bool has_callers() const { return !callers_.empty(); }

 private:
  struct Caller {
    Link link;
    std::optional<std::string> question;
    /// The time that is to be judged. Without it, that is the phase which has ended last.
    std::optional<Span> stretch;
    /// The answer needs readings from after this time.
    std::optional<Time> asked;
    Time deadline = Time::max();
  };

  /// Returns true if the question needs readings of its own.
  bool take_question(Caller& caller) const;
  void answer(Caller& caller, Judge& judge) const;

  UniqueFd socket_;
  Supervisor& supervisor_;
  CheckGate check_gate_;
  std::vector<Caller> callers_;
  Time marked_at_;
};

struct PhaseAnswer {
  int exit_code = 0;
  std::string text;
  std::string json;
};

/// Connects to the run of this process, or of its nearest ancestor. Do that before writing a mark, so that
/// the readings for the mark are sent at once.
std::optional<Link> call_verdict_desk();
/// Asks about this stretch of the boot clock, or else about the phase that ended last.
Result<PhaseAnswer> ask_for_verdict(Link desk, std::optional<Span> stretch);
/// Asks whether the run's GPUs would pass its gate now, beside its own processes.
Result<GateEnded> ask_for_gate(Link desk);

}  // namespace gputare
