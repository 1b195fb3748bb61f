#include "node/process/starvation.hpp"

#include <gtest/gtest.h>

#include "node/process/host.hpp"

namespace gputare {
namespace {

constexpr CpuSet first_cpu{0b01};
constexpr CpuSet second_cpu{0b10};
constexpr CpuSet both_cpus{0b11};

std::vector<ThreadUse> threads(std::size_t count, double ran, double waited, CpuSet cpus = both_cpus) {
  return {count, ThreadUse{Seconds{ran}, Seconds{waited}, cpus}};
}

std::vector<ThreadUse> operator+(std::vector<ThreadUse> some, const std::vector<ThreadUse>& more) {
  some.insert(some.end(), more.begin(), more.end());
  return some;
}

// clang-format off

TEST(Starvation, IsTheTimeThatWentToOthers) {
  const CpuLoad full{1, 0}, idle{0, 0};
  const struct { const char* when; std::vector<ThreadUse> threads; CpuLoad first, second; double throttled, others, steal, quota; } rows[] = {
      {"a thread has a CPU to itself", threads(1, 1, 0), full, idle, 0, 0, 0, 0},
      {"a hog has the other CPU", threads(1, 1, 0), full, full, 0, 0, 0, 0},
      {"it shares two CPUs with five hogs", threads(1, 0.33, 0.67), full, full, 0, 0.67, 0, 0},
      {"eight threads crowd each other", threads(8, 0.25, 0.75), full, full, 0, 0, 0, 0},
      {"hogs take half from those", threads(8, 0.125, 0.875), full, full, 0, 0.5, 0, 0},
      {"they crowd one CPU, and a hog has the other", threads(4, 0.25, 0.75, first_cpu), full, full, 0, 0, 0, 0},
      {"one of two pinned threads has a hog beside it", threads(1, 0.5, 0.5, first_cpu) + threads(1, 1, 0, second_cpu), full, full, 0, 0.5, 0, 0},
      {"unpinned workers crowd a pinned thread", threads(1, 0.5, 0.5, first_cpu) + threads(3, 0.5, 0.5), full, full, 0, 0, 0, 0},
      {"they crowd each other in bursts, beside a little other work", threads(64, 0.005, 0.16), {0.2, 0}, {0.2, 0}, 0, 0.04, 0, 0},
      {"a thread that mostly sleeps waits at each wake", threads(1, 0.01, 0.3), full, full, 0, 0, 0, 0},
      {"such a thread is beside one that has its own CPU", threads(1, 0.002, 0.3, first_cpu) + threads(1, 1, 0, second_cpu), full, full, 0, 0.02, 0, 0},
      {"the hypervisor keeps a third", threads(1, 0.67, 0, first_cpu), {0.67, 0.33}, idle, 0, 0, 0.33, 0},
      {"it keeps a CPU that we may not use", threads(1, 1, 0, first_cpu), full, {0.5, 0.5}, 0, 0, 0, 0},
      {"a quota halves two threads", threads(2, 0.5, 0), {0.5, 0}, {0.5, 0}, 1, 0, 0, 0.5},
      {"the kernel counts a quota's time as a wait too", threads(1, 0.3, 0.7), {0.8, 0}, full, 0.7, 0, 0, 0.7},
      {"the quota holds others back while we sleep", threads(1, 0.002, 0), {0.5, 0}, idle, 0.5, 0, 0, 0},
      {"it touches many CPUs for a moment", threads(1, 0.99, 0), full, idle, 0.4, 0, 0, 0.01},
  };
  for (const auto& row : rows) {
    SCOPED_TRACE(row.when);
    const LostTime lost = time_lost_in({.length = 1s, .threads = row.threads, .loads = {{0, row.first}, {1, row.second}}, .throttled = Seconds{row.throttled}});
    EXPECT_NEAR(lost.to_others.count(), row.others, 0.005);
    EXPECT_NEAR(lost.to_steal.count(), row.steal, 0.005);
    EXPECT_NEAR(lost.to_quota.count(), row.quota, 0.005);
  }
}

// clang-format on

TEST(Starvation, ACpuThatCameOnlineMeanwhileHasNoLoad) {
  const auto loads = loads_between({{0, {10, 10, 10}}}, {{0, {60, 35, 35}}, {1, {500, 0, 0}}});
  ASSERT_EQ(loads.size(), 1);
  EXPECT_EQ(std::pair(loads.at(0).busy, loads.at(0).stolen), std::pair(0.5, 0.25));
}

}  // namespace
}  // namespace gputare
