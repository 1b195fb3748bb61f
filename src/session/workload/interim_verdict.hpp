#pragma once

#include <optional>

#include "judge/verdict/judge.hpp"
#include "session/client/supervisor.hpp"
#include "session/target.hpp"

namespace gputare {

constexpr Seconds onlooker_check_interval = 500ms;

/// What the summary of a run that is still under way says of it. The findings that only its unfinished state
/// brings about are left out.
SoFar so_far_in(const Summary& summary);

/// Works out a run's verdict so far, again and again, and shares it with the target's onlookers. It costs
/// next to nothing while nobody wants that verdict.
class InterimVerdict {
 public:
  InterimVerdict(Supervisor& supervisor, Target& target);
  ~InterimVerdict() { share(std::nullopt); }
  InterimVerdict(const InterimVerdict&) = delete;
  InterimVerdict& operator=(const InterimVerdict&) = delete;

  /// Call this after each poll while CMD runs. With `is_wanted`, it works without onlookers too.
  void update(Judge& judge, bool is_wanted);
  [[nodiscard]] const std::optional<SoFar>& latest() const { return latest_; }

 private:
  void ask_a_copy(Judge& judge);
  void take_answer();
  void share(const std::optional<SoFar>& so_far);

  Supervisor& supervisor_;
  Target& target_;
  std::optional<SoFar> latest_;
  std::optional<SoFar> shared_;
  bool has_onlookers_ = false;
  Time next_check_;
  Time rested_at_;
  int copy_ = 0;
  UniqueFd answer_;
  Subscription children_;
};

}  // namespace gputare
