#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "node/lease/giving_way.hpp"
#include "node/lease/lease.hpp"
#include "scratch_state_dir.hpp"

namespace gputare::queue_test {
namespace {

using Ids = std::vector<std::string>;

constexpr const char* gpu = "GPU-a";
constexpr ProcessId our_shell{100, 10};

SeenTicket other(std::string id, Seconds place, Stage stage, std::vector<Slice> slices = {}) {
  return {.ticket = {.run_id = std::move(id),
                     .place = place,
                     .stage = stage,
                     .gpus = {gpu},
                     .slices = std::move(slices)}};
}

SeenTicket changed(SeenTicket seen, void (*change)(SeenTicket&)) {
  change(seen);
  return seen;
}

void falls_asleep(SeenTicket& seen) { seen.asleep = true; }
void moves_to_another_gpu(SeenTicket& seen) { seen.ticket.gpus = {"GPU-b"}; }
void has_started_us(SeenTicket& seen) { seen.ticket.root = our_shell; }

/// The queue as the run "m" sees it, which took its place at 10 s.
Queue queue_of(std::vector<SeenTicket> others, std::vector<Slice> slices = {}) {
  return {std::move(others),
          {.run_id = "m", .place = 10s, .slices = std::move(slices)},
          {"named-by-variable", {our_shell}}};
}

Ids ids_ahead(const Queue& queue) {
  Ids ids;
  for (const SeenTicket* const seen : queue.ahead(gpu)) ids.push_back(seen->ticket.run_id);
  return ids;
}

std::string holder_id(const Queue& queue) {
  const SeenTicket* const holder = queue.holder(gpu);
  return holder != nullptr ? holder->ticket.run_id : "";
}

TEST(Queue, PutsOnlyEarlierWaitersForTheSameGpuAhead) {
  using enum Stage;
  const struct {
    const char* when;
    std::vector<SeenTicket> others;
    Ids want;
  } cases[] = {
      {"two came earlier", {other("b", 2s, waiting), other("c", 1s, waiting)}, {"c", "b"}},
      {"one came later", {other("a", 11s, waiting)}, {}},
      {"two came at the same moment as this run",
       {other("z", 10s, waiting), other("a", 10s, waiting)},
       {"a"}},
      {"one wants another GPU", {changed(other("a", 1s, waiting), moves_to_another_gpu)}, {}},
      {"one has been stopped", {changed(other("a", 1s, waiting), falls_asleep)}, {}},
      {"one stands aside", {other("a", 1s, standing_aside)}, {}},
      {"one holds the GPU already", {other("a", 1s, running)}, {}},
      {"this run is nested", {other("a", 1s, waiting), changed(other("b", 0s, running), has_started_us)}, {}},
  };
  for (const auto& [when, others, want] : cases)
    EXPECT_EQ(ids_ahead(queue_of(others)), want) << "when " << when;
}

TEST(Queue, TellsAHolderFromAnEnclosingRunThatLendsItsGpu) {
  using enum Stage;
  const struct {
    const char* when;
    SeenTicket other;
    std::string holder;
    bool lent;
  } cases[] = {
      {"another run is preparing", other("a", 1s, preparing), "a", false},
      {"a later run has the GPU", other("a", 20s, running), "a", false},
      {"the holder has been stopped", changed(other("a", 1s, running), falls_asleep), "a", false},
      {"another run only waits", other("a", 1s, waiting), "", false},
      {"the holder is an ancestor", changed(other("a", 1s, running), has_started_us), "", true},
      {"GPUTARE_RUN_ID names the holder", other("named-by-variable", 1s, running), "", true},
      {"an ancestor only waits", changed(other("a", 1s, waiting), has_started_us), "", false},
      {"an enclosing run has another GPU",
       changed(other("named-by-variable", 1s, running), moves_to_another_gpu), "", false},
  };
  for (const auto& [when, seen, holder, lent] : cases) {
    const Queue queue = queue_of({seen});
    EXPECT_EQ(holder_id(queue), holder) << "when " << when;
    EXPECT_EQ(queue.is_lent(gpu), lent) << "when " << when;
  }
}

TEST(Queue, LetsRunsShareAGpuOnlyByDifferentMigInstances) {
  const Slice first{gpu, "MIG-1"};
  const Slice second{gpu, "MIG-2"};
  const struct {
    const char* when;
    std::vector<Slice> ours;
    std::vector<Slice> theirs;
    std::string holder;
  } cases[] = {
      {"the instances differ", {first}, {second}, ""},
      {"an instance is shared", {first, second}, {second}, "a"},
      {"this run wants the whole GPU", {}, {second}, "a"},
      {"the other run has the whole GPU", {first}, {}, "a"},
  };
  for (const auto& [when, ours, theirs, holder] : cases)
    EXPECT_EQ(holder_id(queue_of({other("a", 1s, Stage::running, theirs)}, ours)), holder) << "when " << when;
}

TEST(Queue, IsYieldedOnlyByAnEarlierRunThatStandsAsideAndIsAwake) {
  using enum Stage;
  const struct {
    const char* when;
    SeenTicket other;
    bool want;
  } cases[] = {
      {"an earlier run stands aside", other("a", 1s, standing_aside), true},
      {"a later run stands aside", other("a", 11s, standing_aside), false},
      {"an earlier run waits", other("a", 1s, waiting), false},
      {"the run that stands aside is stopped", changed(other("a", 1s, standing_aside), falls_asleep), false},
  };
  for (const auto& [when, seen, want] : cases)
    EXPECT_EQ(queue_of({seen}).is_yielded(gpu), want) << "when " << when;
}

TEST(Lease, TakesAllOfItsGpusOrNone) {
  const ScratchStateDir state;
  Lease first{state.path(), {.run_id = "first"}, {}};
  Lease second{state.path(), {.run_id = "second"}, {}};
  ASSERT_TRUE(first.take({"GPU-b"}));

  const auto refused = second.take({"GPU-a", "GPU-b"});
  ASSERT_FALSE(refused);
  EXPECT_EQ(refused.error(), "GPU-b");
  EXPECT_TRUE(first.take({"GPU-a"})) << "the refused lease has kept nothing";
  EXPECT_TRUE(second.take({"GPU-b"})) << "a new take lets go of the earlier GPUs";
}

TEST(GivingWay, AHoldEndsOnAnOrderAtItsLimitOrWhenIdleAndWanted) {
  const struct {
    const char* when;
    Stage stage = Stage::running;
    Seconds age{0};
    Seconds idle{0};
    const char* wanted_gpu = "GPU-b";
    const char* ordered_run = "other";
    std::optional<HoldEnd> want;
  } cases[] = {
      {.when = "nothing has happened"},
      {.when = "it is ordered to end", .ordered_run = "m", .want = HoldEnd::ordered},
      {.when = "it is past the limit", .age = 2h, .want = HoldEnd::too_long},
      {.when = "it is idle and wanted", .idle = 10min, .wanted_gpu = gpu, .want = HoldEnd::idle},
      {.when = "it is idle, and another GPU is wanted", .idle = 10min},
      {.when = "it is wanted but in use", .idle = 9min, .wanted_gpu = gpu},
      {.when = "it only waits", .stage = Stage::waiting, .age = 2h, .ordered_run = "m"},
  };
  for (const auto& row : cases) {
    const ScratchStateDir state;
    std::filesystem::create_directory(leases_folder(state.path()));
    WaiterFlag waiter{state.path()};
    waiter.set({row.wanted_gpu});
    const EndOrder order{state.path(), row.ordered_run};
    const Ticket ticket{.run_id = "m",
                        .stage = row.stage,
                        .gpus = {gpu},
                        .held_since = BootClock::now().time_since_epoch() - row.age,
                        .longest_hold = 1h,
                        .longest_idle = 10min};
    EXPECT_EQ(why_hold_ends(state.path(), ticket, row.idle, ::geteuid()), row.want) << "when " << row.when;
  }
}

TEST(GivingWay, AGpuIsWantedUntilItsLastWaiterHasGone) {
  const ScratchStateDir state;
  std::filesystem::create_directory(leases_folder(state.path()));
  WaiterFlag first{state.path()};
  std::optional<WaiterFlag> second{std::in_place, state.path()};
  first.set({gpu});
  second->set({gpu});

  first.set({});
  EXPECT_TRUE(has_waiter(state.path(), gpu));
  second.reset();
  EXPECT_FALSE(has_waiter(state.path(), gpu));
}

}  // namespace
}  // namespace gputare::queue_test
