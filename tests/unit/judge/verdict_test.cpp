// The judge as a whole. verdict_test/ has the rules, by subject.

#include <malloc.h>

#include <cmath>
#include <random>

#include "changes.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::built {
namespace {

// clang-format off

TEST(Outcome, IsTheFirstThatApplies) {
  const Change intruder = joins(stranger());
  const auto fails = [](Events& e) { first<CommandEnded>(e).exit_code = 3; };
  const auto never_starts = [](const std::optional<Error>& error, std::optional<int> code) {
    return [=](Events& e) {
      e.erase(find<WatchStarted>(e), e.end() - 1);
      first<GateEnded>(e).ready = false;
      first<RunEnded>(e) = {error, code};
    };
  };
  const struct { built::Run run; Outcome outcome; int code; int verdict_code; bool has_verdict; } rows[] = {
      {{}, Outcome::judged, 0, 0, true},
      {{.change = intruder}, Outcome::judged, 90, 90, true},
      {{.policy = {.fail_on = FailOn::never}, .change = intruder}, Outcome::judged, 0, 0, true},
      {{.change = is_silent}, Outcome::judged, 91, 91, true},
      {{.policy = {.fail_on = FailOn::contaminated}, .change = is_silent}, Outcome::judged, 0, 0, true},
      {{.change = intruder, .edit = fails}, Outcome::command_failed, 3, 90, true},
      {{.edit = [](Events& e) { first<CommandEnded>(e) = {143, 15, true}; }}, Outcome::time_limit, 124, 0, true},
      {{.lock = 1410, .edit = [&](Events& e) { fails(e); first<Released>(e).error = Error{"stuck"}; }}, Outcome::restore_failed, 93, 0, true},
      {{.edit = never_starts({}, {})}, Outcome::not_ready, 75, 91, false},
      {{.edit = never_starts(Error{"no driver"}, {})}, Outcome::error, 125, 91, false},
      {{.edit = never_starts(Error{"interrupted"}, 130)}, Outcome::error, 130, 91, false},
      {{.edit = never_starts(Error{"not found"}, 127)}, Outcome::command_failed, 127, 91, false},
  };
  for (const auto& row : rows) {
    const Summary summary = judged(row.run);
    EXPECT_EQ(std::tuple(summary.outcome, summary.exit_code, summary.verdict_exit_code, summary.verdict.has_value()),
              std::tuple(row.outcome, row.code, row.verdict_code, row.has_verdict)) << "in row " << &row - rows;
  }
}

// clang-format on

TEST(Judge, LetsTheCallerAmendThePolicy) {
  Judge judge{[](Policy& policy) { policy.effects[RuleId::power_capped] = Effect::contaminated; }};
  for (const Event& event : events_of({.change = flags(Reasons::power_cap)})) judge.observe(event);
  EXPECT_EQ(gist(judge.finish()), "contaminated power-capped");
}

TEST(Judge, JudgesARecordThatIsCutAnywhere) {
  const Events whole = events_of({.seconds = 2, .lock = 1410, .change = between(1, 1.1, joins(stranger()))});
  bool intruder_seen = false;
  for (auto cut = whole.begin(); cut != whole.end(); ++cut) {
    EXPECT_EQ(judged(Events{whole.begin(), cut}).verdict,
              intruder_seen ? Verdict::contaminated : Verdict::inconclusive)
        << "after " << cut - whole.begin() << " events";
    const auto* listed = std::get_if<ProcessesListed>(&cut->body);
    intruder_seen = intruder_seen || (listed != nullptr && listed->processes.size() == 2);
  }
}

TEST(Judge, NoLostLineMakesAContaminatedRunClean) {
  const Events whole = events_of({.seconds = 2, .change = between(1, 1.1, joins(stranger()))});
  for (std::ptrdiff_t lost = 0; lost < std::ssize(whole); ++lost) {
    Events events = whole;
    events.erase(events.begin() + lost);
    EXPECT_GT(judged(events).verdict, Verdict::clean) << "without event " << lost;
  }
}

class Mangler {
 public:
  explicit Mangler(unsigned seed) : random_(seed) {}

  void mangle(Events& events) {
    Event& victim = events[below(events.size())];
    switch (below(6)) {
      case 0: events.erase(events.begin() + (&victim - events.data())); break;
      case 1: std::swap(victim, events[below(events.size())]); break;
      case 2: victim = Event{events[below(events.size())]}; break;
      case 3: victim.time = std::array{Time::min(), Time::max(), Time{}, at(1)}.at(below(4)); break;
      case 4: victim.node = below(2) == 0 ? "" : "other"; break;
      default: spoil_numbers(victim.body);
    }
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  double wild() { return std::array{0.0, -1.0, 1e-300, 1e300, -1e300}.at(below(5)); }

  void spoil_numbers(Event::Body& body) {
    if (auto* sampled = std::get_if<Sampled>(&body))
      telemetry_fields.at(below(telemetry_fields.size())).set(sampled->sample, wild());
    if (auto* watch = std::get_if<WatchStarted>(&body)) *watch = {Seconds{wild()}, Seconds{wild()}};
    if (auto* locked = std::get_if<Locked>(&body)) locked->locks[0].settings.clock = Megahertz{wild()};
    if (auto* run = std::get_if<RunStarted>(&body)) {
      Thresholds::for_each(run->policy.thresholds,
                           [&]<class T>(std::string_view, T& value) { value = T{wild()}; });
    }
  }

  std::mt19937 random_;
};

TEST(Judge, StandsAnyDamage) {
  const Events whole =
      events_of({.seconds = 1.2, .gpus = 2, .lock = 1410, .change = between(0, 1, joins(stranger()))});
  for (unsigned seed = 0; seed < 400; ++seed) {
    Events events = whole;
    Mangler mangler{seed};
    for (unsigned blow = 0; blow <= seed % 20; ++blow) mangler.mangle(events);
    const Summary summary = judged(events);
    EXPECT_GT(summary.verdict, Verdict::clean) << "with seed " << seed;
    for (const Finding& finding : summary.findings)
      EXPECT_TRUE(0s <= finding.start && finding.start <= finding.end) << "with seed " << seed;
  }
}

TEST(Judge, DoesNotGrowWithTheRun) {
  Events events = events_of({.seconds = 1, .lock = 1410});
  Sampled sampled = std::get<Sampled>(find<CommandStarted>(events)[1].body);
  sampled.sample.process_count = Count{2};
  sampled.sample.unlisted_memory = Bytes{0};
  Judge judge;
  std::for_each(events.begin(), find<CommandStarted>(events) + 1,
                [&](const Event& event) { judge.observe(event); });

  // Every tick brings a new intruder, a new Xid and a new setting.
  int tick = 0;
  const auto heap_after = [&](int ticks) {
    for (const int last = tick + ticks; tick < last; ++tick) {
      const Time time = at(0.1 * (tick + 1));
      const auto name = std::to_string(tick);
      sampled.sample.clock = Megahertz{1000.0 + tick % 500};
      judge.observe({time, "node", ProcessesListed{"GPU-0", {process({5, tick}, name), unresolved(-tick)}}});
      judge.observe({time, "node", SettingsRead{"GPU-0", {{name, name}}}});
      judge.observe({time, "node", Fault{"GPU-0", tick}});
      judge.observe({time, "node", sampled});
    }
    return ::mallinfo2().uordblks;
  };
  const auto early = heap_after(1000);
  if (early == 0) GTEST_SKIP() << "a sanitizer's allocator does not report the heap's size";
  EXPECT_LT(heap_after(5000), early + 16'384);
  EXPECT_LT(judge.finish().findings.size(), 60U);
}

}  // namespace
}  // namespace gputare::built
