#include "node/agent/packer.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "built_run.hpp"
#include "record/codec/codec.hpp"

namespace gputare::built {
namespace {

using Events = std::vector<Event>;
using Reasons = ThrottleReasons;

Watch watch_of(int nodes, std::size_t gpus = 8) {
  return {.gpus = std::vector<std::string>(gpus), .interval = 100ms, .list_interval = 500ms, .nodes = nodes};
}

/// What reaches the supervisor if the node's events pass through the agent of a job of that size.
Events packed(const Events& raw, int nodes) {
  Events events;
  Packer packer{[&](Time time, Event::Body body) { events.push_back({time, "node", std::move(body)}); }};
  for (const Event& event : raw) {
    const bool is_watch = std::holds_alternative<WatchStarted>(event.body);
    if (is_watch) packer.restart(event.time, watch_of(nodes));
    if (is_watch || event.node.empty()) {
      events.push_back(event);
    } else {
      packer.take(event.time, event.body);
    }
  }
  return events;
}

template <class Body>
long count_of(const Events& events) {
  return std::ranges::count_if(events,
                               [](const Event& event) { return std::holds_alternative<Body>(event.body); });
}

/// A load that comes in bursts, on a GPU whose readings are noisy, with disturbances at random times.
class Weather {
 public:
  Weather(unsigned seed, double seconds, int disturbances) : random_(seed) {
    for (int made = 0; made < disturbances; ++made) {
      const double from = between(0, seconds);
      spells_.push_back({static_cast<int>(random_() % 11), from, from + std::exp(between(-2.3, 2))});
    }
    idle_share_ = std::array{0.0, 0.1, 0.5}.at(random_() % 3);
    burst_ = between(0.2, 6);
  }

  void operator()(Look& look) {
    Sample& sample = look.sample;
    if (look.running) {
      const bool rests = std::fmod(look.time, burst_) < burst_ * idle_share_;
      sample.busy = percent(std::round(rests ? between(0, 52) : between(88, 100)));
      sample.memory_busy = percent(std::round(between(0, 100)));
      sample.clock = *sample.clock - Megahertz{std::round(between(0, 20))};
      look.processes.front().memory = mebibytes(1024 + 2 * std::round(between(0, 500)));
    }
    sample.power = Watts{std::round(between(350e3, 450e3)) / 1e3};
    sample.temperature = Celsius{std::round(between(60, 61))};
    sample.driver_time = Seconds{std::round(between(200, 900)) / 1e6};
    energy_ += sample.power->value * (look.time - std::exchange(last_time_, look.time));
    for (const Spell& spell : spells_)
      if (look.in(spell.from, spell.to)) disturb(spell.kind, look);
    sample.energy = Joules{energy_};
    sample.thermal_time = Seconds{thermal_};
    sample.power_capped_time = Seconds{capped_};
  }

 private:
  struct Spell {
    int kind;
    double from;
    double to;
  };

  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(random_()) / 0x1p32;
  }

  void disturb(int kind, Look& look) {
    switch (kind) {
      case 0: return look.processes.push_back(stranger());
      case 1: return look.flag(Reasons::software_thermal);
      case 2: return look.flag(Reasons::hardware_slowdown);
      case 3: thermal_ += between(0, 0.004); return;
      case 4:
        look.sample.clock = Megahertz{600};
        look.sample.busy = percent(100);
        return;
      case 5:
        look.sample.clock = Megahertz{1200};
        look.flag(Reasons::power_cap);
        capped_ += between(0.05, 0.1);
        return;
      case 6: look.sample.clock = Missing::failed; return;
      case 7: look.silent = true; return;
      case 8: look.unlisted = gibibytes(3); return;
      case 9: energy_ = between(0, 40); return;
      default: look.fault = Fault{.xid = 79};
    }
  }

  std::mt19937 random_;
  std::vector<Spell> spells_;
  double idle_share_ = 0;
  double burst_ = 1;
  double last_time_ = -1;
  double energy_ = 1e6 + 1.0 / 3;
  double thermal_ = 5.000000123;
  double capped_ = 7000.000000456;
};

Events random_run(unsigned seed, double seconds, int disturbances) {
  Events events = events_of({.seconds = seconds,
                             .in_container = seed % 2 == 0,
                             .lock = seed % 3 == 0 ? std::nullopt : std::optional{1410.0},
                             .change = Weather{seed, seconds, disturbances}});
  // A sampler wakes a little late. The events of one tick share their time.
  for (Event& event : events)
    if (!event.node.empty()) event.time += 1us * (event.time.time_since_epoch().count() * 7919 % 397);
  return events;
}

std::vector<std::string> gist(const Summary& summary) {
  std::vector<std::string> lines;
  lines.reserve(summary.findings.size());
  for (const Finding& finding : summary.findings)
    lines.push_back(std::string{name_of(finding.rule)} + " " + std::string{name_of(finding.effect)} + " " +
                    finding.cause + " " + std::to_string(finding.start.count()) + " " +
                    std::to_string(finding.end.count()));
  return lines;
}

TEST(Packer, ChangesNoFindingAndNoFigure) {
  std::set<RuleId> rules;
  std::set<Verdict> verdicts;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const Events raw = random_run(seed, 25, static_cast<int>(seed % 5));
    const Events windowed = packed(raw, seed % 7 == 0 ? 64 : 1024);
    ASSERT_GT(count_of<SampleWindow>(windowed), 0);
    const Summary want = judged(raw);
    const Summary got = judged(windowed);

    EXPECT_EQ(gist(got), gist(want));
    EXPECT_EQ(got.energy.method, want.energy.method);
    EXPECT_NEAR(got.energy.amount.value_or(Joules{-9}).value, want.energy.amount.value_or(Joules{-9}).value,
                0.5);
    EXPECT_EQ(got.gpus.at(0).samples, want.gpus.at(0).samples);
    EXPECT_EQ(got.gpus.at(0).clock_median, want.gpus.at(0).clock_median);
    EXPECT_EQ(got.gpus.at(0).clock_min, want.gpus.at(0).clock_min);
    EXPECT_EQ(got.gpus.at(0).busy_mean, want.gpus.at(0).busy_mean);
    EXPECT_EQ(got.gpus.at(0).memory_peak, want.gpus.at(0).memory_peak);
    verdicts.insert(*want.verdict);
    for (const Finding& finding : want.findings) rules.insert(finding.rule);
  }
  EXPECT_EQ(verdicts.size(), 3U);
  for (const RuleId rule :
       {RuleId::foreign_process, RuleId::clock_off_lock, RuleId::slow_clock, RuleId::throttled,
        RuleId::device_error, RuleId::unknown_process, RuleId::telemetry_gap, RuleId::power_capped})
    EXPECT_TRUE(rules.contains(rule)) << "no run had " << name_of(rule);
}

TEST(Packer, LeavesAShortRunOnOneNodeAsItIs) {
  const Events raw = random_run(1, 30, 2);
  const Events same = packed(raw, 1);
  ASSERT_EQ(same.size(), raw.size());
  for (std::size_t at = 0; at < raw.size(); ++at) EXPECT_EQ(encode(same[at]), encode(raw[at]));
}

TEST(Packer, KeepsALargeJobUnderTwoThousandEventsASecond) {
  // The worst case: the list shows more memory at each read.
  constexpr double seconds = 150;
  Events raw = events_of({.seconds = seconds, .change = [](Look& look) {
                            if (look.running) look.processes.front().memory = mebibytes(1024 + look.time);
                          }});
  for (int second = 1; second < seconds; ++second)
    raw.insert(std::ranges::find_if(raw, [&](const Event& event) { return event.time >= at(second); }),
               {at(second), "node", HostSampled{}});
  const Events events = packed(raw, 1024);
  const long of_a_gpu =
      count_of<SampleWindow>(events) + count_of<Sampled>(events) + count_of<ProcessesListed>(events);
  EXPECT_LT(1024 * (8 * of_a_gpu + count_of<HostSampled>(events)), 2000 * seconds);
  EXPECT_GT(count_of<ProcessesListed>(events), 8);
}

TEST(Packer, SendsWhatAHungGpuHasLeft) {
  Events sent;
  Packer packer{[&](Time time, Event::Body body) { sent.push_back({time, "", std::move(body)}); }};
  packer.restart(at(0), watch_of(1024));
  for (const double time : {0.1, 0.2}) packer.take(at(time), Sampled{"GPU-0"});
  packer.send_due(at(0.3));
  EXPECT_TRUE(sent.empty());
  packer.send_due(at(16));
  EXPECT_EQ(count_of<SampleWindow>(sent), 1);
}

TEST(WindowWidth, GrowsWithAgeAndSizeButNeverAtTheGate) {
  EXPECT_EQ(window_width(watch_of(1), 9min), 0s);
  EXPECT_EQ(window_width(watch_of(4), 0s), 0s);
  EXPECT_NEAR(window_width(watch_of(1), 11min).count(), 10, 1e-9);
  EXPECT_NEAR(window_width(watch_of(1), 24h).count(), 30, 1e-9);
  EXPECT_NEAR(window_width(watch_of(1024), 0s).count(), 15.36, 1e-9);
  Watch gate = watch_of(1024);
  gate.awaits_departures = true;
  EXPECT_EQ(window_width(gate, 1h), 0s);
}

TEST(SampleWindow, KeepsADayOfEightNoisyGpusUnder300Megabytes) {
  std::vector<TimedSample> samples;
  for (const Event& event : random_run(5, 30, 0))
    if (const auto* sampled = std::get_if<Sampled>(&event.body))
      samples.push_back({event.time, sampled->sample});
  const std::string uuid(40, 'u');
  const auto raw = encode(Event{at(0), "node1024", Sampled{uuid, samples.at(5).sample}}).size();
  const auto window = encode(Event{at(0), "node1024", pack(uuid, samples)}).size();
  EXPECT_LT(8 * (raw * 6000 + window * 24 * 120), 300'000'000U);
}

TEST(SampleWindow, KeepsWildValuesAndEachReasonForAMissingOne) {
  const std::vector<Reading<Joules>> energies{Joules{1e19},      Joules{0.125}, Missing::stale,
                                              Missing::not_read, Joules{0.125}, Missing::no_permission,
                                              Joules{-3},        Joules{7.0001}};
  std::vector<TimedSample> samples;
  samples.reserve(energies.size());
  for (const auto& energy : energies)
    samples.push_back(
        {at(0.1 * static_cast<double>(samples.size() * samples.size())),
         {.throttle_reasons = Reasons{std::uint64_t{1} << (9 * samples.size())}, .energy = energy}});
  const auto line = encode(Event{samples.back().time, "node", pack("GPU-0", samples)});
  const Event event = decode_event(line).value().value();
  const auto back = unpack(std::get<SampleWindow>(event.body), event.time).value();
  ASSERT_EQ(back.size(), samples.size());
  for (std::size_t at = 0; at < back.size(); ++at) {
    EXPECT_EQ(back[at].time, samples[at].time);
    for (const TelemetryField& field : telemetry_fields)
      EXPECT_TRUE(field.get(back[at].sample) == field.get(samples[at].sample)) << field.key << " in " << line;
  }
}

TEST(SampleWindow, CallsAValueGarbledThatNoSumCouldHold) {
  const std::vector<TimedSample> samples{{at(0), {.energy = Joules{1e300}}}};
  EXPECT_TRUE(unpack(pack("GPU-0", samples), at(0)).value().front().sample.energy.is(Missing::garbled));
}

TEST(SampleWindow, RefusesWhatDoesNotAddUp) {
  const auto opens = [](int count, const char* gaps, const char* column) {
    return unpack({"GPU-0", count, gaps, {column}}, at(0)).has_value();
  };
  EXPECT_TRUE(opens(3, "100 0", "=5 0*2"));
  for (const char* column :
       {"5 0", "5 0*3", "5 0*0 0*2", "5 0*-2", "5*99999999999999", "5  0", "=x 0 0", "=inf*3", "1.5*3"})
    EXPECT_FALSE(opens(3, "100 0", column)) << column;
  for (const char* gaps : {"", "100", "100 -200", "100 failed", "=1e300 0", "9999999999 0"})
    EXPECT_FALSE(opens(3, gaps, "5 0*2")) << gaps;
  for (const int count : {0, -1, 2'000'000'000}) EXPECT_FALSE(opens(count, "", "")) << count;
}

}  // namespace
}  // namespace gputare::built
