#include <gtest/gtest.h>

#include "stats/histogram.hpp"

namespace gputare {
namespace {

TEST(Histogram, StaysCloseWhenItHasMoreValuesThanRoom) {
  Histogram clocks;
  for (int step = 0; step < 60'100; ++step) clocks.add(1500 + step * 7919 % 601, 0.1);
  EXPECT_EQ(clocks.quantile(0), 1500);
  EXPECT_EQ(clocks.quantile(1), 2100);
  EXPECT_NEAR(clocks.median().value(), 1800, 10);

  for (int step = 0; step < 70'000; ++step) clocks.add(900 + step % 3, 0.1);
  EXPECT_NEAR(clocks.median().value(), 901, 1);
}

}  // namespace
}  // namespace gputare
