#include <gtest/gtest.h>

#include <clocale>
#include <random>

#include "commands/top/playback.hpp"
#include "session/workload/interim_verdict.hpp"

namespace gputare::top {
namespace {

Point point_at(Seconds time, double clock) {
  return {.time = after(Time{}, time), .clock = Megahertz{clock}, .busy = percent(100)};
}

GpuView gpu_with(std::span<const Point> history) { return view_of({.top_clock = Megahertz{2000}}, history); }

TEST(TopScreen, NeverLeavesTheCanvasWhateverItsSizeAndTheKeys) {
  ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr);
  const std::string hostile = "a\x1b[2J\n\xff \u6f22\u6f22e\u0301 " + std::string(200, 'x');
  const std::vector history{point_at(1s, 1e12), point_at(2s, -5), point_at(1e6s, 0)};
  const NodeView node{
      .name = hostile,
      .gpus = std::vector(8, gpu_with(history)),
      .processes = std::vector(9, ProcessView{{0, 2}, 7, false, hostile, 1e15s, {}, hostile, hostile}),
      .remarks = {{Standing::blocked, {1}, hostile}}};
  const std::array scenes{Scene{.nodes = {node}}, Scene{.title = hostile, .nodes = std::vector(5, node)},
                          Scene{.nodes = {node}, .playhead = Playhead{}}, Scene{}};
  std::mt19937 random{1};
  for (const Scene& scene : scenes) {
    Choices choices;
    for (int round = 0; round < 40; ++round) {
      const Canvas canvas{random() % (round % 2 == 0 ? 8 : 250), random() % 30, Glyphs::blocks};
      choices = after_key(static_cast<Key>(random() % 8), scene, choices, canvas);
      const auto lines = draw(scene, choices, canvas);
      ASSERT_LE(lines.size(), canvas.height);
      for (const Line& line : lines) {
        ASSERT_LE(Line{line.text()}.width(), canvas.width) << line.text();
        ASSERT_EQ(line.text().find_first_of("\x1b\n\xff"), std::string::npos);
      }
    }
  }
  EXPECT_EQ(Line{"\u6f22\u6f22e\u0301"}.width(), 5);
  std::setlocale(LC_CTYPE, "C");
  EXPECT_EQ(Line{"\u6f22e"}.text(), "?e");
}

TEST(TopScreen, KeepsEightProcessesAndTheGravestRemarkInSightBesideEightRuns) {
  NodeView node;
  for (int gpu = 0; gpu < 8; ++gpu) {
    node.gpus.push_back({.index = gpu});
    node.processes.push_back({.gpus = {gpu}, .command = "bench"});
    node.add_remark(gpu == 7 ? Standing::disturbed : Standing::undisturbed, gpu,
                    "run " + std::to_string(gpu));
  }
  const auto lines = draw({.nodes = {node}}, {}, {80, 24});
  EXPECT_EQ(std::ranges::count_if(lines, [](const Line& line) { return line.text().ends_with("bench"); }), 8);
  EXPECT_EQ(lines.at(11).text(), "GPU 7: run 7");
  EXPECT_TRUE(lines.back().text().starts_with("5 more below"));
}

TEST(TopScreen, KeepsABriefDipOfTheClockAndShowsAGapAsABlank) {
  const std::vector history{point_at(10s, 2000),   point_at(12s, 2000), point_at(12.5s, 1000),
                            point_at(13.5s, 2000), point_at(16s, 2000), point_at(18s, 2000)};
  const NodeView node{.now = history.back().time, .gpus = {gpu_with(history)}};
  const std::string row = gpu_table(node, 2s, 0, {80, 24}).at(1).text();
  EXPECT_NE(row.find("2000/2000       *- ** "), std::string::npos) << row;
}

TEST(TopScreen, BlamesThePowerLimitBetweenTheSamplesThatReportIt) {
  std::vector history{point_at(10s, 1600), point_at(11s, 1630), point_at(20s, 1630)};
  history[0].reasons = ThrottleReasons::power_cap;
  const auto blames_power = [&](std::size_t count) {
    const NodeView node{.gpus = {gpu_with(std::span{history}.first(count))}};
    return gpu_table(node, 2s, 0, {}).at(1).text().find("power") != std::string::npos;
  };
  EXPECT_TRUE(blames_power(2));
  EXPECT_FALSE(blames_power(3));
}

TEST(TopScreen, RanksNodesByStandingThenByTheirSlowestGpuButNotByJitter) {
  const auto node = [](const char* name, Standing standing, double clock) {
    return NodeView{
        .name = name,
        .gpus = {{.top_clock = Megahertz{2000}, .latest = point_at(1s, clock), .standing = standing}}};
  };
  const std::vector nodes{node("n10", Standing::taken, 1970), node("n9", Standing::taken, 1990),
                          node("n11", Standing::taken, 1500), node("n12", Standing::disturbed, 2000),
                          NodeView{.name = "n13", .trouble = "silent"}};
  std::string order;
  for (const NodeView* const each : worst_first(nodes)) order += each->name + ' ';
  EXPECT_EQ(order, "n13 n12 n11 n9 n10 ");
}

TEST(TopRecording, ThinsALongRecordAndStillShowsEachTimeRightly) {
  Recording recording;
  recording.observe({{}, "n", Hello{.gpus = {{.uuid = "GPU-0"}}}});
  constexpr int samples = 30'000;
  for (int at = 0; at < samples; ++at)
    recording.observe({after(Time{}, at * 1s), "n", Sampled{"GPU-0", {.clock = Megahertz{at * 1.0}}}});
  ASSERT_TRUE(recording.finish({.verdict = Verdict::clean}));
  for (const double at : {0.0, 7777.0, 22222.0, samples - 1.0}) {
    const GpuView gpu = recording.scene_at(Seconds{at}).nodes.at(0).gpus.at(0);
    EXPECT_NEAR(gpu.latest.clock.value().value, at - 4, 4);
    EXPECT_LE(gpu.history.size(), 8192);
    EXPECT_FALSE(gpu.is_frozen);
  }
}

TEST(VerdictSoFar, LeavesOutWhatOnlyTheRunsEndCanSettle) {
  const auto gap = [](const char* cause, Seconds end) {
    return Finding{.effect = Effect::inconclusive, .gpu = "GPU-0", .cause = cause, .end = end};
  };
  const Finding visitor{.rule = RuleId::foreign_process, .effect = Effect::contaminated, .gpu = "GPU-1"};
  const auto so_far = [](std::vector<Finding> findings) {
    return so_far_in({.command_duration = 700s, .findings = std::move(findings)});
  };
  EXPECT_EQ(so_far({gap("incomplete", 700s), gap("no-samples", 700s)}), SoFar{});
  EXPECT_EQ(so_far({gap("no-samples", 600s)}), (SoFar{Verdict::inconclusive, {"telemetry-gap"}, {"GPU-0"}}));
  EXPECT_EQ(so_far({visitor, visitor, gap("no-samples", 600s)}),
            (SoFar{Verdict::contaminated, {"foreign-process"}, {"GPU-1"}}));
}

}  // namespace
}  // namespace gputare::top
