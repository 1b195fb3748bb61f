#include <gtest/gtest.h>

#include "base/text.hpp"
#include "commands/slurm_job/allocation.hpp"
#include "commands/slurm_job/node_outputs.hpp"
#include "commands/slurm_job/node_runners.hpp"
#include "commands/slurm_job/protocol.hpp"

namespace gputare {
namespace {

using NodeNames = std::vector<std::string>;

TEST(Hostlist, ExpandsAsSlurmDoes) {
  EXPECT_EQ(expand_hostlist("gpu[08-10,3],login"), (NodeNames{"gpu08", "gpu09", "gpu10", "gpu3", "login"}));
  EXPECT_EQ(expand_hostlist("r[1-2]n[1-2]-ib"), (NodeNames{"r1n1-ib", "r1n2-ib", "r2n1-ib", "r2n2-ib"}));
  for (const char* bad : {"n[1-", "n[]", "n[3-1]", "n[1-2-3]", "n[0-4000000000]", "a[1-999]b[1-999]", "a,,b"})
    EXPECT_EQ(expand_hostlist(bad), std::nullopt) << bad;
}

TEST(Protocol, AMessageThatNestsPastTheLimitIsUnreadable) {
  const auto nested = [](std::size_t depth) {
    std::string text = encode_order({Verb::release});
    return text.insert(1, "\"later\":" + std::string(depth, '[') + std::string(depth, ']') + ',');
  };
  EXPECT_TRUE(decode_order(nested(31)));
  EXPECT_FALSE(decode_order(nested(32)));
  EXPECT_FALSE(decode_order(nested(1'000'000)));
}

TEST(Frames, CarryAnyLengthInLinesThatSrunKeepsWhole) {
  FrameWriter writer{"node-17"};
  FrameReader reader;
  for (std::size_t length = 0; length < 3 * longest_frame; ++length) {
    const std::string message(length, length % 2 == 0 ? ' ' : 'x');
    const auto lines = writer.cut(message);
    std::vector<std::string> received;
    for (const auto line : split(std::string_view{lines}.substr(0, lines.size() - 1), '\n')) {
      ASSERT_LT(line.size(), longest_frame);
      const auto progress = reader.take(parse_frame(line).value());
      ASSERT_FALSE(progress.gap);
      if (progress.message) received.push_back(*progress.message);
    }
    ASSERT_EQ(received, std::vector{message});
  }
}

TEST(Frames, ALostOneIsAGapAndJoinsNothingAcrossIt) {
  FrameReader reader;
  reader.take(*parse_frame("@n1 0 + head"));
  const auto progress = reader.take(*parse_frame("@n1 2 . next"));
  EXPECT_TRUE(progress.gap);
  EXPECT_EQ(progress.message, "next");
  EXPECT_FALSE(reader.take(*parse_frame("@n1 3 . later")).gap);
}

TEST(Frames, AMessageThatNeverEndsIsLostAtTheLimit) {
  FrameReader reader;
  const std::string part(1024, 'x');
  unsigned taken = 0;
  while (taken < 20'000 && !reader.take(*parse_frame("@n1 " + std::to_string(taken) + " + " + part)).gap)
    ++taken;
  EXPECT_EQ(taken, 16 * 1024);
}

TEST(Messages, AreRefusedPastTheLimitOfNesting) {
  const auto nested = [](std::string message, std::size_t depth) {
    return message.insert(message.size() - 1, R"(,"later":)" + std::string(depth - 1, '[') +
                                                  std::string(depth - 1, ']') + R"(,"last":0)");
  };
  for (const std::size_t depth : {32U, 33U, 1'000'000U}) {
    const bool fits = depth <= 32;
    EXPECT_EQ(decode_runner_config(nested(encode_runner_config({}), depth)).has_value(), fits) << depth;
    EXPECT_EQ(decode_order(nested(encode_order({}), depth)).has_value(), fits) << depth;
    EXPECT_EQ(decode_report(nested(encode_report(Notice{"text"}), depth)).has_value(), fits) << depth;
    const auto merged = merged_json({{"n1", {.out = nested(R"({"schema":1})", depth)}}});
    EXPECT_EQ(merged.find("later") != std::string::npos, fits) << depth;
  }
}

TEST(NodeClock, TakesTheQuickestTripEachWayAndFollowsADrift) {
  const auto at = [](int milliseconds) { return Time{std::chrono::milliseconds{milliseconds}}; };
  NodeClock clock;
  clock.measure(at(0), at(5001), at(400));
  clock.measure(at(1000), at(6300), at(1301));
  EXPECT_EQ(clock.offset(), 5000ms);
  clock.follow(at(2000), at(7900), at(3000));
  EXPECT_EQ(clock.offset(), 5000ms) << "a slow trip is no drift";
  clock.follow(at(4000), at(8900), at(4002));
  EXPECT_EQ(clock.to_ours(at(8900)), at(4000));
}

TEST(Allocation, GroupsNodesByTheirGpus) {
  const auto job = parse_allocation("7_2", "7|7_3|RUNNING|n9\n12|7_2|RUNNING|n[1-4]\n",
                                    "     Nodes=n[1,3] CPU_IDs=0-3,8 Mem=0 GRES=nic:1,gpu:a100:2(IDX:0,3)\n"
                                    "     Nodes=n2 CPU_IDs=0 Mem=0 GRES=gpu:a100:1(IDX:0),gpu:t4:1(IDX:1)\n"
                                    "     Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n");
  ASSERT_TRUE(job);
  EXPECT_EQ(job->job_id, "12");
  ASSERT_EQ(job->groups.size(), 2);
  EXPECT_EQ(job->groups[0].nodes, (NodeNames{"n1", "n3"}));
  EXPECT_EQ(job->groups[0].others, (NodeNames{"n2", "n4"}));
  EXPECT_EQ(job->groups[0].gres, "gpu:a100:2");
  EXPECT_EQ(job->groups[1].gres, "gpu:a100:1,gpu:t4:1");
}

TEST(Allocation, IsEveryNodeWhereSlurmHandsOutNoGpus) {
  const auto job = parse_allocation("7", "7|7|RUNNING|n[1-2]\n", "     Nodes=n[1-2] CPU_IDs=0 Mem=0 GRES=\n");
  ASSERT_TRUE(job);
  ASSERT_EQ(job->groups.size(), 1);
  EXPECT_EQ(job->groups[0].nodes, (NodeNames{"n1", "n2"}));
}

}  // namespace
}  // namespace gputare
