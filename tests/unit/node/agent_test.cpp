#include <gtest/gtest.h>

#include <functional>

#include "node/agent/pacing.hpp"

namespace gputare {
namespace {

constexpr Time start{1000s};

/// How many calls of that cost a pace of 100 ms makes in ten seconds.
int calls_in_ten_seconds(Seconds cost) {
  Pace pace;
  pace.restart(100ms);
  int calls = 0;
  for (Time now = start; now < start + 10s; now = after(pace.due(), 1ms), ++calls)
    pace.done(now, after(now, cost));
  return calls;
}

/// How many lists a minute of glances at an unwatched GPU takes, given its memory at each.
int lists_in_a_minute(const std::function<Reading<Bytes>(int)>& memory) {
  ListTrigger lookout;
  int lists = 0;
  for (int tick_unwatched = 0; tick_unwatched < 300; ++tick_unwatched)
    lists += lookout.list_is_due(memory(tick_unwatched), start + tick_unwatched * 200ms) ? 1 : 0;
  return lists;
}

TEST(ListTrigger, ListsOnlyWhereSomebodyMayHaveCome) {
  EXPECT_EQ(lists_in_a_minute([](int) { return mebibytes(4); }), 0);
  EXPECT_EQ(
      lists_in_a_minute([](int tick_unwatched) { return mebibytes(tick_unwatched / 2 == 100 ? 500 : 4); }),
      2);
  EXPECT_EQ(lists_in_a_minute([](int) { return gibibytes(40); }), 12);
  EXPECT_LE(lists_in_a_minute([](int tick_unwatched) { return gibibytes(40 + tick_unwatched % 2); }), 34);
  EXPECT_EQ(lists_in_a_minute([](int) { return Missing::not_supported; }), 60);
}

TEST(Pace, KeepsItsRateThoughEachWakeIsLate) { EXPECT_EQ(calls_in_ten_seconds(1ms), 100); }

TEST(Pace, GivesASlowCallATenthOfTheTime) {
  EXPECT_NEAR(calls_in_ten_seconds(50ms), 20, 2);
  EXPECT_NEAR(calls_in_ten_seconds(400ms), 10, 2) << "but calls it once a second";
}

TEST(Pace, NeitherCatchesUpNorBacksOffAfterOneStall) {
  Pace pace;
  pace.restart(100ms);
  pace.done(start, start + 5s);
  EXPECT_EQ(pace.due(), start + 5100ms);
}

TEST(Pace, KeepsInStepWithOthersOfTheSameStart) {
  for (const Seconds late : {0ms, 3ms, 40ms}) {
    Pace pace;
    pace.restart(100ms, start);
    pace.done(after(start, late), after(start, late + 1ms));
    EXPECT_EQ(pace.due(), start + 100ms);
  }
}

TEST(Allowance, AllowsABurstAndThenLittle) {
  Allowance allowance;
  int allowed = 0;
  for (Time now = start; now < start + 1s; now += 100ms) allowed += allowance.take(now) ? 1 : 0;
  EXPECT_EQ(allowed, 3);
  EXPECT_TRUE(allowance.take(start + 2s));
  EXPECT_FALSE(allowance.take(start + 3s));
}

}  // namespace
}  // namespace gputare
