#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <vector>

#include "base/os/link.hpp"
#include "base/os/unique_fd.hpp"
#include "judge/verdict/judge.hpp"

namespace gputare {

/// Answers `gputare mark --judge`, which asks for the verdict of the phase that it has just ended.
class VerdictDesk {
 public:
  /// `owner` and its descendants can ask.
  explicit VerdictDesk(ProcessId owner);

  /// The desk has work when one of these descriptors is ready, or by the deadline.
  [[nodiscard]] std::vector<pollfd> interests() const;
  [[nodiscard]] Time deadline() const;

  /// Call this just before the marks are read.
  void listen();
  /// Call this once the judge has those marks. It answers each caller for whom the GPUs have been read
  /// afresh, or have failed to be.
  void serve(Judge& judge, bool has_new_marks);
  [[nodiscard]] bool has_callers() const { return !callers_.empty(); }

 private:
  struct Caller {
    Link link;
    bool has_marked = false;
    /// When the judge got the caller's mark.
    std::optional<Time> asked;
  };

  UniqueFd socket_;
  std::vector<Caller> callers_;
  Time marked_at_;
};

struct PhaseAnswer {
  int exit_code = 0;
  std::string text;
  std::string json;
};

/// Connects to the run of this process, or of its nearest ancestor. Do that before writing the mark, so that
/// the readings for the mark are sent at once.
Result<Link> call_verdict_desk();
/// Asks about the phase that ended last.
Result<PhaseAnswer> ask_for_verdict(Link desk);

}  // namespace gputare
