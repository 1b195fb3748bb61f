#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "commands/history/history.hpp"

namespace gputare::history {

/// Says whether the machine or the code made a change.
class Causes {
 public:
  /// The series must have their points and logarithms.
  explicit Causes(const History& history);

  /// Fills in the cause and its signs. `earliest` and `latest` are places in `series.counted`, between which
  /// the first changed run lies.
  void explain(Difference& difference, const Series& series, std::size_t earliest, std::size_t latest);

 private:
  /// Gives a sign if nearly all the series of this setup got worse at that run, or all got better.
  std::optional<Sign> moved_together(const Setup& setup, const StoredRun* run, Change outcome);

  Ratio threshold_;
  std::map<Setup, std::vector<const Series*>> by_setup_;
  std::map<std::tuple<const StoredRun*, Change>, std::optional<Sign>> known_;
};

}  // namespace gputare::history
