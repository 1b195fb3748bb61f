#include <random>

#include "changes.hpp"

namespace gputare::built {
namespace {

/// Cases "0", "1" and so on of one length, from 1 s into the run until 1 s before its end.
Run suite_of(int cases, double length, Change change = {}, std::optional<double> lock = 1410) {
  Run run{.seconds = 2 + cases * length, .lock = lock, .change = std::move(change)};
  for (int each = 0; each <= cases; ++each)
    run.marks.push_back({1 + each * length, each < cases ? std::to_string(each) : ""});
  return run;
}

/// A letter for each phase: X if it is contaminated, ? if it is inconclusive, and else a dot.
std::string verdicts_of(const Summary& summary) {
  std::string letters;
  for (const Phase& phase : summary.phases)
    letters += phase.verdict == Verdict::clean ? '.' : phase.verdict == Verdict::contaminated ? 'X' : '?';
  return letters;
}

// clang-format off

TEST(PhaseVerdicts, GoToThePhasesThatAFindingReachesInto) {
  const auto hot = both(runs_at(900), flags(Reasons::thermal));
  const Change lowers_the_limit = [](Look& l) { l.settings = {setting_of("power-limit", Watts{500}, Watts{700})}; };
  const struct { const char* when; const char* want; built::Run run; } rows[] = {
      {"nothing happens", "......", suite_of(6, 2)},
      {"a visitor comes twice", ".X..X.", suite_of(6, 2, both(between(3.7, 4.2, joins(stranger())), between(9.7, 10.2, joins(stranger(4200)))))},
      {"an unknown process comes", "..?...", suite_of(6, 2, between(5.4, 6.3, joins(unresolved(9000, Lookup::hidden))))},
      {"memory comes that nobody holds", "...?..", suite_of(6, 2, between(7.4, 8.4, holds_unlisted(gibibytes(7))))},
      {"it is hot twice", "X....X", suite_of(6, 2, both(between(1.5, 2, hot), between(11.5, 12, hot)))},
      {"an unlocked clock dips twice", ".X.X..", suite_of(6, 2, both(between(3.5, 4.5, runs_at(1500)), between(7.5, 8.5, runs_at(1200))), std::nullopt)},
      {"a setting changes for good", "....XX", suite_of(6, 2, between(9.7, ever, lowers_the_limit))},
      {"the driver reports a fault", "..X...", suite_of(6, 2, between(6, 6.05, raises_xid(79)))},
      {"the readings stop twice", ".?..?.", suite_of(6, 2, both(between(3.3, 4.8, is_silent), between(9.3, 10.8, is_silent)))},
      {"memory was held from before the start", "??????", suite_of(6, 2, holds_unlisted(gibibytes(7)))},
  };
  for (const auto& [when, want, run] : rows) EXPECT_EQ(verdicts_of(judged(run)), want) << "when " << when;
}

TEST(PhaseVerdicts, CountWhatIsTooSmallAShareOfTheRunButNotOfAPhase) {
  for (const auto& [change, letter] : {std::pair{between(31.3, 31.6, runs_at(1200)), 'X'}, std::pair{between(31.15, 31.85, is_silent), '?'}}) {
    built::Run run = suite_of(60, 1, change);
    const Summary summary = judged(run);
    EXPECT_EQ(verdicts_of(summary), std::string(30, '.') + letter + std::string(29, '.'));
    EXPECT_EQ(summary.verdict, summary.phases.at(30).verdict);
    run.marks = {{1, "all"}};
    EXPECT_EQ(judged(run).verdict, Verdict::clean);
  }
}

// clang-format on

TEST(PhaseVerdicts, KeepSeparateVisitsApartEachWithItsProcess) {
  const Summary summary = judged({.seconds = 10,
                                  .change = both(between(1.8, 2.2, joins(stranger(4100))),
                                                 between(7.8, 8.2, joins(process({501, 4200}, "python"))))});
  ASSERT_EQ(summary.findings.size(), 2U);
  for (const auto& [finding, start] :
       {std::pair{summary.findings[0], 1.8}, std::pair{summary.findings[1], 7.8}}) {
    EXPECT_LE(finding.start.count(), start);
    EXPECT_GE(finding.end.count(), start + 0.4);
    EXPECT_LE((finding.end - finding.start).count(), 1.001);
  }
  EXPECT_TRUE(summary.findings[0].message.starts_with("pid 4100 "));
  EXPECT_TRUE(summary.findings[1].message.starts_with("pid 4200 "));
}

TEST(PhaseVerdicts, ShowEachPhasesOwnConditionsAndEnergy) {
  const Summary summary = judged(suite_of(400, 0.125, between(1.5, 2.01, runs_at(1395))));
  ASSERT_EQ(summary.phases.size(), 400U);
  for (const Phase& phase : summary.phases)
    ASSERT_NEAR(phase.energy.amount.value().value, 50, 0.01) << phase.name;
  EXPECT_EQ(summary.phases[5].conditions.clock_min, Megahertz{1395});
  EXPECT_EQ(summary.phases[399].conditions.clock_min, Megahertz{1410});
  EXPECT_NEAR(summary.phases[5].conditions.power_mean.value().value, 400, 1e-6);
}

TEST(PhaseVerdicts, HaveNoShareAtThePowerLimitWhereNoReadingTellsIt) {
  const Change blind = both(reads(&Sample::power, Missing::not_supported),
                            reads(&Sample::throttle_reasons, Missing::not_supported));
  EXPECT_FALSE(judged(suite_of(1, 1, blind)).phases.at(0).conditions.power_capped);
  EXPECT_EQ(judged(suite_of(1, 1)).phases.at(0).conditions.power_capped, Ratio{0});
}

TEST(PhaseVerdicts, AreNotMisledByTheRestAtEachMark) {
  const Change rests_at_marks = [](Look& look) {
    if (std::abs(std::remainder(look.time - 1.002, 0.13)) > 1e-6) return;
    look.sample.power = Watts{70};
    look.sample.clock = Megahertz{345};
  };
  const Summary summary = judged(suite_of(40, 0.13, rests_at_marks));
  EXPECT_EQ(gist(summary), "clean");
  EXPECT_NEAR(summary.energy.integrated.value().value, 400 * 7.2, 1);
  EXPECT_NEAR(summary.gpus.front().power_mean.value().value, 400, 0.1);
  for (const Phase& phase : summary.phases)
    EXPECT_NEAR(phase.energy.amount.value().value, 52, 0.1) << phase.name;
}

TEST(PhaseVerdicts, AreTheSameWhereAPhaseIsNamedOnlyAtItsEnd) {
  const built::Run run = suite_of(3, 40, between(50, 51, joins(stranger())));
  Events late;
  std::optional<Event> open;
  for (const Event& event : events_of(run)) {
    const bool is_a_mark = std::holds_alternative<Marked>(event.body);
    if (is_a_mark && open) late.push_back(*open);
    if (is_a_mark) open = event;
    late.push_back(is_a_mark ? Event{event.time, "", Marked{}} : event);
  }
  const Summary summary = judged(late);
  EXPECT_EQ(verdicts_of(summary), ".X.");
  for (const Phase& phase : summary.phases)
    EXPECT_NEAR(phase.energy.amount.value().value, 16'000, 1) << phase.name;
}

TEST(Attempts, ExcuseOnlyADisturbanceThatReachedNothingButAReplacedOne) {
  const struct {
    const char* when;
    double from, to;
    Verdict run;
    const char* phases;
  } rows[] = {
      {"it lies in the first attempt", 2.3, 2.7, Verdict::clean, ".."},
      {"it lasts into the pause before the second", 2.7, 3.3, Verdict::clean, ".."},
      {"it came before the first attempt", 1.4, 2.7, Verdict::contaminated, ".."},
      {"it reached another phase", 0.7, 2.7, Verdict::contaminated, "X."},
      {"it lies only in the pause", 3.3, 3.7, Verdict::contaminated, ".."},
      {"it lasts into the second attempt", 2.7, 5.3, Verdict::contaminated, ".X"},
  };
  for (const auto& [when, from, to, verdict, phases] : rows) {
    built::Run run{.seconds = 7, .change = between(from, to, joins(stranger()))};
    run.marks = {{0.5, "other"}, {1, ""}, {2, "a"}, {3, ""}, {5, "a"}, {6, ""}};
    run.edit = [](std::vector<Event>& events) {
      for (Event& event : events)
        if (auto* const mark = std::get_if<Marked>(&event.body)) mark->is_again = true;
    };
    const Summary summary = judged(run);
    EXPECT_EQ(summary.verdict, verdict) << "when " << when;
    EXPECT_EQ(verdicts_of(summary), phases) << "when " << when;
    EXPECT_EQ(summary.phases.back().attempts, 2);
    EXPECT_NEAR(summary.phases.back().energy.amount.value().value,
                summary.phases.front().energy.amount.value().value * 2, 1);
  }
}

TEST(Attempts, ExcuseADisturbanceForThePhaseThatTheyLieInButNotForOneBesideThem) {
  for (const auto& [name, verdicts] : {std::pair{"outer/a", ".."}, std::pair{"beside", "X."}}) {
    built::Run run{.seconds = 7, .change = between(2.3, 2.7, joins(stranger()))};
    run.marks = {{1, "outer"}, {2, name}, {3, ""}, {5, name}, {6, ""}};
    run.edit = [](std::vector<Event>& events) {
      for (Event& event : events)
        if (auto* const mark = std::get_if<Marked>(&event.body))
          *mark =
              mark->phase == "outer" ? Marked{"outer", false, PhaseEdge::open} : Marked{mark->phase, true};
    };
    const Summary summary = judged(run);
    EXPECT_EQ(verdicts_of(summary), verdicts) << name;
    EXPECT_NEAR(summary.phases.front().energy.amount.value().value,
                summary.phases.back().energy.amount.value().value * 6, 5);
  }
}

TEST(PhaseVerdicts, AreGivenEarlyForTheStretchThatHasJustEnded) {
  built::Run run{.change = between(1.2, 1.7, joins(stranger()))};
  run.marks = {{1, "a"}, {2, ""}, {3, "a"}, {4, ""}};
  const auto verdict_at = [&](double time) -> std::string {
    Judge judge;
    for (const Event& event : events_of(run))
      if (event.time <= at(time + 0.01)) judge.observe(event);
    const auto summary = judge.finish_early(at(time), at(time + 0.01));
    return summary ? verdicts_of(*summary) : "none";
  };
  EXPECT_EQ(verdict_at(1), "none");
  EXPECT_EQ(verdict_at(2), "X");
  EXPECT_EQ(verdict_at(4), ".");
  run.change = between(3.95, ever, is_silent);
  EXPECT_EQ(verdict_at(4), "?");
}

struct DrawnSuite {
  Run run;
  double from = 0;
  double to = 0;
  bool is_a_dip = false;
};

/// Twelve cases of 0.1 to 0.6 s, and one disturbance of 0.02 to 1 s.
DrawnSuite draw_suite(unsigned seed) {
  std::mt19937 random{seed};
  const auto draw = [&](double least, double most) {
    return least + (most - least) * static_cast<double>(random()) / std::mt19937::max();
  };
  DrawnSuite suite{{.lock = 1410}};
  double time = 1;
  for (int each = 0; each <= 12; ++each) {
    suite.run.marks.push_back({time, each < 12 ? std::to_string(each) : "", draw(0.001, 0.025)});
    time += seed % 2 == 0 ? draw(0.1, 0.15) : draw(0.1, 0.6);
  }
  suite.run.seconds = time + 1;
  suite.from = draw(1, time - 0.5);
  suite.to = suite.from + draw(0.02, 1);
  const std::array<Change, 5> kinds{
      joins(stranger()), flags(Reasons::thermal), flags(Reasons::power_brake), runs_at(1110),
      [](Look& l) { l.settings = {setting_of("power-limit", Watts{500}, Watts{700})}; }};
  suite.is_a_dip = seed / 2 % kinds.size() == 3;
  suite.run.change = between(suite.from, suite.to, kinds.at(seed / 2 % kinds.size()));
  return suite;
}

TEST(PhaseVerdicts, SpareNoTouchedCaseAndBlameAtMostOneNeighbourOnEachSide) {
  int visible = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    const DrawnSuite suite = draw_suite(seed);
    const auto& marks = suite.run.marks;
    const Summary summary = judged(suite.run);
    const std::string verdicts = verdicts_of(summary);
    // The clock is judged by the regular samples. Anything else must show if it outlasts some mark's look.
    const bool must_show =
        suite.is_a_dip ? suite.to - suite.from > 0.1 : std::ranges::any_of(marks, [&](const Mark& mark) {
          return mark.time > suite.from && mark.time + mark.look_delay < suite.to;
        });
    ASSERT_FALSE(must_show && summary.verdict == Verdict::clean) << "seed " << seed;
    if (summary.verdict == Verdict::clean) continue;
    ++visible;
    const auto touches = [&](std::size_t first, std::size_t last) {
      return (first == 0 || suite.to > marks[first - 1].time) &&
             (last > marks.size() || suite.from < marks[last - 1].time);
    };
    for (std::size_t each = 0; each < verdicts.size(); ++each) {
      const bool is_touched = touches(each + 1, each + 2);
      const bool is_near = touches(each, each + 3);
      ASSERT_TRUE(verdicts[each] == 'X' ? is_near : !is_touched)
          << "seed " << seed << ", case " << each << " of " << verdicts;
    }
  }
  EXPECT_GT(visible, 900);
}

}  // namespace
}  // namespace gputare::built
