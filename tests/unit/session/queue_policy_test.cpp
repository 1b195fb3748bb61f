#include "session/queue/queue_policy.hpp"

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "scratch_state_dir.hpp"

namespace gputare::queue_policy_test {
namespace {

using Indexes = std::vector<int>;

constexpr Time start{1000s};

/// A run that wants GPUs of a node with three, and an earlier run that shares its state folder.
class TwoRuns {
 public:
  explicit TwoRuns(std::optional<int> any) : policy(reservation_, node_, {0, 1, 2}, any) {}

  void make_earlier_run(Stage stage, const Indexes& gpus) {
    earlier_.ticket().stage = stage;
    earlier_.ticket().gpus = node_.uuids(gpus);
    earlier_.publish();
    policy.survey();
  }

  [[nodiscard]] Stage stage() const { return reservation_.lease().ticket().stage; }

 private:
  static Options options_in(const Path& state_dir) {
    Options options;
    options.state_dir = state_dir;
    return options;
  }

  static NodeState three_gpus() {
    Hello hello;
    for (const int index : {0, 1, 2})
      hello.gpus.push_back({.index = index, .uuid = "GPU-" + std::to_string(index)});
    NodeState node;
    node.observe({.body = hello});
    return node;
  }

  ScratchStateDir state_;
  Options options_ = options_in(state_.path());
  NodeState node_ = three_gpus();
  Lease earlier_{state_.path(), {.run_id = "earlier", .place = 1s}, {}};
  Reservation reservation_{options_, {.run_id = "later", .place = 2s}};

 public:
  QueuePolicy policy;
};

TEST(QueuePolicy, PicksTheFirstGpusThatAreReadyAndUnclaimed) {
  using enum Stage;
  const struct {
    const char* when;
    std::optional<int> any;
    Stage stage;
    Indexes claimed;
    Indexes ready;
    Indexes want;
  } cases[] = {
      {"all are needed and ready", {}, waiting, {}, {0, 1, 2}, {0, 1, 2}},
      {"all are needed and one is not ready", {}, waiting, {}, {0, 2}, {}},
      {"all are needed and one is held", {}, running, {1}, {0, 1, 2}, {}},
      {"any one will do", 1, waiting, {}, {1, 2}, {1}},
      {"an earlier run waits for the first", 2, waiting, {0}, {0, 1, 2}, {1, 2}},
      {"the earlier run stands aside", 2, standing_aside, {0}, {0, 1, 2}, {0, 1}},
      {"too few are both ready and unclaimed", 2, running, {0}, {0, 1}, {}},
  };
  for (const auto& [when, any, stage, claimed, ready, want] : cases) {
    TwoRuns runs{any};
    runs.make_earlier_run(stage, claimed);
    EXPECT_EQ(runs.policy.pick({.ready_gpus = ready}, start).value_or(Indexes{}), want) << "when " << when;
  }
}

TEST(QueuePolicy, StandsAsideOnlyWhenSomethingLastingHoldsUpItsTurn) {
  const struct {
    const char* when;
    Indexes held;
    bool lasting;
    Seconds waited;
    Stage want;
  } cases[] = {
      {"a process has stayed for long", {}, true, 3s, Stage::standing_aside},
      {"a process has only just been seen", {}, true, 2s, Stage::waiting},
      {"memory is draining", {}, false, 1min, Stage::waiting},
      {"it is another run's turn", {0}, true, 1min, Stage::waiting},
  };
  for (const auto& [when, held, lasting, waited, want] : cases) {
    TwoRuns runs{std::nullopt};
    runs.make_earlier_run(Stage::running, held);
    runs.policy.pick({.lasting = lasting}, start);
    runs.policy.pick({.lasting = lasting}, after(start, waited));
    runs.policy.survey();
    EXPECT_EQ(runs.stage(), want) << "when " << when;
  }
}

TEST(QueuePolicy, GivesARunThatStandsAsideTimeToStepBackIn) {
  TwoRuns runs{1};
  runs.make_earlier_run(Stage::standing_aside, {0});
  ASSERT_EQ(runs.policy.pick({.ready_gpus = {0, 1}}, start), Indexes{0});
  EXPECT_FALSE(runs.policy.may_pass({0}, start));
  EXPECT_TRUE(runs.policy.may_pass({1}, start));
  EXPECT_TRUE(runs.policy.may_pass({0}, after(start, 1s)));
}

TEST(QueuePolicy, DropsABrokenGpuOnlyWhileEnoughRemain) {
  TwoRuns runs{2};
  runs.policy.survey();
  EXPECT_TRUE(runs.policy.drop(0));
  EXPECT_FALSE(runs.policy.drop(1));
  EXPECT_EQ(runs.policy.candidates(), (Indexes{1, 2}));
}

}  // namespace
}  // namespace gputare::queue_policy_test
