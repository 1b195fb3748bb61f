#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "judge/verdict/part.hpp"
#include "record/model/event.hpp"
#include "record/model/summary.hpp"

namespace gputare {

/// Folds a run's events into its summary, the same for a live run as for a stored record. Its memory
/// does not grow with the run's length. Events may be missing or out of order, as in a damaged record.
class Judge {
 public:
  Judge();
  /// `amend` changes the policy that the `run` event brings. `part` is what a `PartFinder` made of the same
  /// events; without one, all of CMD's time is judged, whatever the policy wants.
  explicit Judge(std::function<void(Policy&)> amend, std::vector<Span> part = {});
  Judge(Judge&& other) noexcept;
  Judge& operator=(Judge&& other) noexcept;
  ~Judge();

  void observe(const Event& event);
  /// Says that the wanted part is unknown. The run is then inconclusive, and has no measurements for that
  /// part.
  void give_up_on_part(Error why);
  /// Call it once, after the last event.
  Summary finish();

  /// Whether every GPU's process list has been asked for since this time.
  [[nodiscard]] bool has_looked_since(Time time) const;
  /// Takes the place of `finish` while CMD still runs. The summary has just one phase, and that phase's exit
  /// code. The phase is `stretch`, or else the last stretch that had ended at `asked`. There is no summary if
  /// no phase had ended, or if `stretch` lies outside CMD's time.
  std::optional<Summary> finish_early(Time asked, Time now, std::optional<Span> stretch = {});

 private:
  class Fold;
  std::unique_ptr<Fold> fold_;
};

}  // namespace gputare
