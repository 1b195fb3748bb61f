#pragma once

#include <functional>
#include <memory>

#include "model/event.hpp"
#include "model/summary.hpp"

namespace gputare {

/// Folds a run's events into its summary, the same for a live run as for a stored record. Its memory
/// does not grow with the run's length. Events may be missing or out of order, as in a damaged record.
class Judge {
 public:
  Judge();
  /// `amend` changes the policy that the `run` event brings.
  explicit Judge(std::function<void(Policy&)> amend);
  Judge(Judge&& other) noexcept;
  Judge& operator=(Judge&& other) noexcept;
  ~Judge();

  void observe(const Event& event);
  /// Call it once, after the last event.
  Summary finish();

 private:
  class Fold;
  std::unique_ptr<Fold> fold_;
};

}  // namespace gputare
