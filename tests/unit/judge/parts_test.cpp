#include <gtest/gtest.h>

#include "changes.hpp"
#include "judge/verdict/siblings.hpp"

namespace gputare::built {
namespace {

/// A time from CMD's start, and a phase or "" for its end.
using Marks = std::vector<std::pair<double, std::string>>;

Events marked(const Run& run, const Marks& marks) {
  Events events = events_of(run);
  for (const auto& [time, name] : marks) {
    const auto later =
        std::ranges::find_if(events, [when = at(time)](const Event& event) { return event.time > when; });
    events.insert(later, {at(time), "", Marked{name.empty() ? std::nullopt : std::optional{name}}});
  }
  return events;
}

Summary judged_in(const Events& events, const PartWanted& wanted) {
  PartFinder finder;
  for (const Event& event : events) finder.observe(event);
  const auto part = finder.find(wanted);
  Judge judge{nullptr, part.value_or(std::vector<Span>{})};
  for (const Event& event : events) judge.observe(event);
  if (!part) judge.give_up_on_part(part.error());
  return judge.finish();
}

/// Of 14 s, "a" has 3.05 to 6.05 and 9.05 to 12.05.
Events twice_marked(const Change& change) {
  return marked({.seconds = 14, .lock = 1410, .change = change},
                {{3.05, "a"}, {6.05, "b"}, {9.05, "a"}, {12.05, ""}});
}

TEST(Part, ThatLiesWhollyInADipIsHeldAgainstTheRestOfTheRun) {
  const auto judged_at = [](double clock, const char* phase) {
    const built::Run run{.change = between(2, 4, runs_at(clock))};
    return gist(judged_in(marked(run, {{2.25, "a"}, {3.75, ""}, {4.25, "b"}}), {.phase = phase}));
  };
  EXPECT_EQ(judged_at(1000, "a"), "contaminated slow-clock");
  EXPECT_EQ(judged_at(1860, "a"), "clean clock-moved");
  EXPECT_EQ(judged_at(1000, "b"), "clean");
}

TEST(Part, IsDisturbedOnlyByWhatHappensInsideIt) {
  const auto during = [](const Change& change) {
    return [=](double from, double to) { return between(from, to, change); };
  };
  const auto heat_counter = [](double from, double to) -> Change {
    return [=](Look& look) {
      look.sample.thermal_time = Seconds{5 + std::clamp(look.time, from, to) - from};
      look.sample.temperature = Celsius{88};
    };
  };
  const std::pair<std::string, std::function<Change(double, double)>> disturbances[] = {
      {"contaminated foreign-process", during(joins(stranger()))},
      {"contaminated throttled", during(flags(Reasons::thermal))},
      {"contaminated throttled", heat_counter},
      {"contaminated clock-off-lock", during(runs_at(1700))},
      {"contaminated device-error",
       [](double from, double) { return between(from + 0.9, from + 1, raises_xid(48)); }},
      {"contaminated setting-changed",
       during([](Look& look) { look.settings = {{"mode", "x"}, setting_of("power-limit", Watts{300})}; })},
      {"inconclusive telemetry-gap", during(is_silent)},
      {"inconclusive unknown-process", during(joins(unresolved(77, Lookup::hidden)))},
  };
  for (const auto& [want, disturb] : disturbances) {
    for (const double from : {0.6, 6.6, 12.6})
      EXPECT_EQ(gist(judged_in(twice_marked(disturb(from, from + 1.3)), {.phase = "a"})), "clean")
          << want << " at " << from;
    for (const double from : {3.6, 9.6}) {
      const Summary summary = judged_in(twice_marked(disturb(from, from + 1.7)), {.phase = "a"});
      ASSERT_EQ(gist(summary), want) << "at " << from;
      EXPECT_NEAR(summary.findings.front().start.count(), from, 1) << want;
    }
  }
  EXPECT_EQ(gist(judged_in(twice_marked(heat_counter(1, 3.05)), {.phase = "a"})), "clean");
  EXPECT_EQ(gist(judged_in(twice_marked(between(12.2, ever, is_silent)), {.phase = "a"})), "clean");
}

TEST(Part, BetweenTwoReadingsIsJudgedByThoseAroundIt) {
  const auto gist_under = [](const Change& change) {
    return gist(judged_in(marked({.change = change}, {{3.12, "a"}, {3.18, ""}}), {.phase = "a"}));
  };
  EXPECT_EQ(gist_under({}), "clean");
  EXPECT_EQ(gist_under(between(2, 4, joins(stranger()))), "contaminated foreign-process");
  EXPECT_EQ(gist_under(between(3, 4, flags(Reasons::thermal))), "contaminated throttled");
  EXPECT_EQ(gist_under(between(2, 5, is_silent)), "inconclusive telemetry-gap");
}

TEST(Part, ThatIsAllOfTheRunIsJudgedAsTheRunIs) {
  for (const Change& change :
       {Change{}, between(5.9, ever, joins(stranger())), between(-1, 0.1, joins(stranger())),
        between(6, ever, raises_xid(48)), between(6, ever, is_silent)}) {
    const Events events = events_of({.change = change});
    // The header's wall clock reads 0 a second before CMD starts.
    const Summary part = judged_in(events, {.from = 0.5s, .to = 7.5s});
    const Summary whole = judged(events);
    EXPECT_EQ(gist(part), gist(whole));
    EXPECT_EQ(part.duration, whole.duration);
    EXPECT_EQ(part.energy.amount, whole.energy.amount);
  }
}

TEST(Part, ThatIsUnknownGetsNoMetrics) {
  const Events events = twice_marked(joins(stranger()));
  const std::pair<PartWanted, const char*> cases[] = {
      {{.phase = "c"}, "'c' was never marked; these were: a, b"},
      {{.from = 16s}, "lies outside"},
      {{.from = 2s, .to = 17s}, "reaches outside"},
      {{.phase = "b", .to = 3s}, "do not overlap"},
      {{.window = "json:f:/a,/b"}, "does not hold its times"},
  };
  for (const auto& [wanted, said] : cases) {
    const Summary summary = judged_in(events, wanted);
    ASSERT_EQ(gist(summary), "inconclusive telemetry-gap") << said;
    EXPECT_NE(summary.findings.front().message.find(said), std::string::npos)
        << summary.findings.front().message;
    EXPECT_FALSE(summary.duration || summary.energy.amount || !summary.gpus.empty());
  }
}

/// 400 W, but 100 W from 6 s to 9 s.
void rests_in_the_middle(Look& look) {
  look.sample.power = Watts{look.in(6.05, 9.05) ? 100.0 : 400.0};
  look.sample.energy = Joules{400 * look.time - 300 * (std::clamp(look.time, 6.05, 9.05) - 6.05)};
}

TEST(Phase, HasItsOwnEnergyByBothMethods) {
  const Events events = twice_marked(rests_in_the_middle);
  const Summary whole = judged(events);
  ASSERT_EQ(whole.phases.size(), 2U);
  for (const auto& [phase, joules] : {std::pair{whole.phases[0], 2400}, {whole.phases[1], 300}}) {
    EXPECT_NEAR(phase.energy.counted.value().value, joules, 16) << phase.name;
    EXPECT_NEAR(phase.energy.integrated.value().value, joules, 16) << phase.name;
  }
  const Summary part = judged_in(events, {.phase = "b"});
  EXPECT_EQ(part.energy.amount, whole.phases[1].energy.amount);
  EXPECT_EQ(part.gpus.front().power_mean.value().value, 100);
  EXPECT_NEAR(part.duration.value().count(), 3, 1e-6);
}

TEST(Phase, SaysWhereItIsTooShortToMeasureWell) {
  const Summary summary =
      judged(marked({}, {{1, "a"}, {1.1, "b"}, {1.6, "c"}, {1.7, "c"}, {1.75, "d"}, {2, "c"}, {2.15, ""}}));
  EXPECT_EQ(summary.phases.at(0).energy.remark, "rough, since it shares its readings with its neighbours");
  EXPECT_TRUE(summary.phases.at(1).energy.remark.value().starts_with("rough"));
  EXPECT_EQ(summary.phases.at(2).energy.method, EnergyMethod::integrated_power);
  EXPECT_NEAR(summary.phases.at(2).energy.amount.value().value, 400 * 0.3, 1e-3);
}

TEST(Phase, IsTheSameWhereSamplesComeLateInWindows) {
  const Events single = twice_marked(both(rests_in_the_middle, between(7, 8, flags(Reasons::thermal))));
  Events late = single;
  // All but the opening look's, as one window that ends with CMD would bring them.
  const auto first = find<CommandStarted>(late) + 1;
  Events marks_first;
  Events readings;
  for (const Event& event : std::span{first, find<CommandEnded>(late) + 1})
    (event.node.empty() ? marks_first : readings).push_back(event);
  std::ranges::copy(readings, std::ranges::copy(marks_first, first).out);
  for (const auto* const name : {"a", "b"}) {
    EXPECT_EQ(gist(judged_in(late, {.phase = name})), gist(judged_in(single, {.phase = name})));
    EXPECT_EQ(judged_in(late, {.phase = name}).energy.amount,
              judged_in(single, {.phase = name}).energy.amount);
  }
  EXPECT_EQ(judged(late).phases.at(1).energy.amount, judged(single).phases.at(1).energy.amount);
}

TEST(Phase, OfSiblingTasksAddsUp) {
  const auto task = [](int rank, const Marks& marks, std::optional<double> metric) {
    Summary summary = judged(marked({}, marks));
    summary.run_id = std::to_string(rank);
    summary.kinship = Kinship{.group = "step", .count = 2, .rank = rank};
    summary.gpus.front().info.index = rank;
    summary.metrics = {{"speed", metric}};
    return summary;
  };
  const Summary all =
      merge_siblings({task(0, {{1, "a"}, {3, "b"}}, {}), task(1, {{1, "a"}, {4, ""}}, 7)}).at(0);
  EXPECT_NEAR(all.phases.at(0).energy.amount.value().value, 2000, 1);
  EXPECT_NEAR(all.phases.at(0).duration.count(), 3, 1e-6);
  EXPECT_FALSE(all.phases.at(1).energy.amount);
  EXPECT_EQ(all.metrics.at(0).value, 7);
}

}  // namespace
}  // namespace gputare::built
