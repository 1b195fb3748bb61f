#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "output/gate.hpp"

namespace gputare {
namespace {

/// The times at which a log gets a block, when the blockers change at every look of these stretches.
std::vector<double> times_of_blocks(Seconds length, const auto& is_changing) {
  GateProgress progress{{}, Style{}, std::nullopt, length};
  GateStatus status{.blockers = {{.message = "in use"}}, .fingerprint = "first"};
  std::vector<double> times;
  for (Seconds waited = 0s; waited < length; waited += 250ms) {
    if (is_changing(waited)) status.fingerprint = std::to_string(waited.count());
    if (!progress.update(status, waited).empty()) times.push_back(waited.count());
  }
  return times;
}

TEST(GateProgress, BlockersThatKeepChangingAreLoggedEverLessOften) {
  EXPECT_EQ(times_of_blocks(100s, [](Seconds) { return true; }),
            (std::vector{0.0, 0.5, 1.5, 3.5, 7.5, 15.5, 31.5, 61.5, 91.5}));
}

TEST(GateProgress, AChangeAfterACalmIsLoggedAtOnce) {
  EXPECT_EQ(times_of_blocks(50s, [](Seconds waited) { return waited < 15s || waited == 46s; }),
            (std::vector{0.0, 0.5, 1.5, 3.5, 7.5, 15.5, 45.5, 46.0}));
}

}  // namespace
}  // namespace gputare
