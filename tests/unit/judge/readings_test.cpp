#include "changes.hpp"

namespace gputare::built {
namespace {

// clang-format off

TEST(Verdict, AHealthyRunIsClean) {
  expect({
      {"nothing happens", "clean", {}},
      {"it is in a container", "clean unsupported", {.in_container = true}},
      {"N17: a low lock is held", "clean", {.lock = 600}},
      {"it is over before the first tick", "clean gpu-unused", {.seconds = 0.002}},
      {"it is locked and over before the first tick", "clean gpu-unused lock-unverified", {.seconds = 0.002, .lock = 1410}},
      {"it is sampled every 5 s", "clean", {.seconds = 22, .interval = 5}},
      {"N16: the power counter grows by itself", "clean", {.change = [](Look& l) { l.sample.power_capped_time = Seconds{10 + l.time * 0.4}; }}},
      {"N16: a counter is reset", "clean", {.change = between(3, ever, reads(&Sample::thermal_time, Seconds{0}))}},
      {"N25: a program causes an Xid", "clean", {.change = between(2, 2.1, raises_xid(31))}},
      {"N25: an Xid came before CMD", "clean", {.change = between(-1, 0, raises_xid(79))}},
      {"an idle GPU reads busy", "clean gpu-unused", {.change = both(idles, reads(&Sample::busy, Ratio{1}))}},
      {"A8: the card sleeps", "clean gpu-unused", {.vendor = Vendor::amd, .change = [](Look& l) {
         l.processes.clear();
         l.sample = {.busy = Missing::asleep, .clock = Missing::asleep, .throttle_reasons = Missing::asleep};
       }}},
      {"the gate's last sample comes late", "clean", {.edit = [](Events& e) { e.insert(find<WatchStarted>(e) + 1, {at(-0.01), "node", Sampled{"GPU-0", {.process_count = Count{1}}}}); }}},
  });
}

TEST(Verdict, NeedsItsReadings) {
  const Change fails = reads(&Sample::clock, Missing::failed);
  const Change no_list = [](Look& l) { l.list_failure = Missing::not_supported; };
  const Change no_memory = reads(&Sample::memory_used, Missing::not_supported);
  const Change stale = reads(&Sample::throttle_reasons, Missing::stale);
  const Change slow_driver = [](Look& l) { l.sample.driver_time = Seconds{0.08}; l.silent = l.running && std::lround(l.time * 10) % 10 != 0; };
  const auto suspends = [](Events& events) { std::get<HostSampled>(events.end()[-2].body).suspended_time = 4s; };
  const auto loses_events = [](Events& events) { events.insert(find<CommandEnded>(events), {at(0.001), "node", Trouble{.message = "the queue was full"}}); };
  expect({
      {"one read fails", "clean", {.seconds = 1, .change = between(0.5, 0.6, fails)}},
      {"reads fail for a tenth of the run", "inconclusive telemetry-gap", {.change = between(2, 2.6, fails)}},
      {"reads fail for 3 s of 100", "inconclusive telemetry-gap", {.seconds = 100, .change = between(2, 5.1, fails)}},
      {"reads fail for 2 s of 100", "inconclusive telemetry-gap", {.seconds = 100, .change = between(2, 4, fails)}},
      {"reads fail around a short run", "inconclusive telemetry-gap gpu-unused", {.seconds = 0.002, .change = fails}},
      {"the list fails", "inconclusive telemetry-gap", {.change = between(2, 4, [](Look& l) { l.list_failure = Missing::failed; })}},
      {"the host stalls for 250 ms of 2 s", "clean", {.seconds = 2, .change = between(1, 1.3, is_silent)}},
      {"samples stop for 1 s", "inconclusive telemetry-gap", {.change = between(2, 3, is_silent)}},
      {"N26: a slow driver widens the interval", "clean", {.change = slow_driver}},
      {"a call hangs after a slow one", "inconclusive telemetry-gap", {.change = both(both(between(2, 2.1, reads(&Sample::driver_time, Seconds{0.08})), between(2.1, 3.2, is_silent)), between(3.2, 3.3, reads(&Sample::driver_time, Seconds{1.1})))}},
      {"N22: a call hangs, then returns", "inconclusive telemetry-gap", {.change = both(between(2, 2.1, reads(&Sample::driver_time, Seconds{1.5})), between(2.1, 3.5, is_silent))}},
      {"the closing look never comes", "inconclusive telemetry-gap gpu-unused", {.seconds = 0.002, .change = between(0, ever, is_silent)}},
      {"events were dropped", "inconclusive telemetry-gap gpu-unused", {.seconds = 0.002, .edit = loses_events}},
      {"the host is suspended", "inconclusive telemetry-gap", {.edit = suspends}},
      {"N5: there is no memory reading", "clean unsupported", {.change = no_memory}},
      {"there is neither memory nor a list", "inconclusive telemetry-gap unsupported", {.change = both(no_memory, no_list)}},
      {"a reading stops being offered", "inconclusive telemetry-gap", {.change = between(2, ever, no_memory)}},
      {"the firmware's counters never move", "clean unsupported", {.change = both(stale, between(-1, 0, reads(&Sample::throttle_reasons, Missing::not_read)))}},
      {"the firmware's counters stop", "inconclusive telemetry-gap", {.change = between(2, ever, stale)}},
      {"only counters tell of throttling", "clean", {.change = reads(&Sample::throttle_reasons, Missing::not_read)}},
  });
}

TEST(Energy, SaysWhichMethodGaveIt) {
  const auto counts = [](double watts) { return [=](Look& l) { l.sample.energy = Joules{1e6 + watts * l.time}; }; };
  const Change no_counter = reads(&Sample::energy, Missing::not_supported);
  const Change no_power = reads(&Sample::power, Missing::not_supported);
  const struct { const char* when; built::Run run; double joules; std::optional<EnergyMethod> method; const char* remark; } rows[] = {
      {"both agree", {.change = counts(390)}, 2340, EnergyMethod::counter, ""},
      {"there is no power reading", {.change = no_power}, 2400, EnergyMethod::counter, ""},
      {"there is no counter", {.change = no_counter}, 2400, EnergyMethod::integrated_power, ""},
      {"the closing look is late", {.closing_delay = 2}, 2400, EnergyMethod::counter, ""},
      {"N27: they disagree", {.change = counts(230)}, 2400, EnergyMethod::integrated_power, "disagrees"},
      {"the counter stands still", {.change = counts(0)}, 2400, EnergyMethod::integrated_power, "did not move"},
      {"the counter is reset", {.change = between(3, ever, [](Look& l) { l.sample.energy = Joules{l.time}; })}, 2400, EnergyMethod::integrated_power, "reset"},
      {"the run holds few steps of the counter", {.seconds = 0.5}, 200, EnergyMethod::counter, "rough"},
      {"N27: the run is short", {.seconds = 0.05}, 0, {}, "too short"},
      {"N27: the counter has not moved yet", {.seconds = 0.3, .change = counts(0)}, 0, {}, "too short"},
      {"A12: there is neither", {.change = both(no_counter, no_power)}, 0, {}, "neither"},
      {"one of two GPUs has neither", {.gpus = 2, .change = on_gpu(1, both(no_counter, no_power))}, 0, {}, "GPU 1"},
      {"A12: its twin covers it", {.gpus = 2, .change = on_gpu(1, both(no_counter, no_power)), .edit = [](Events& e) { first<Hello>(e).gpus[0].power_covers_twin = true; }}, 2400, EnergyMethod::counter, "both dies"},
      {"readings stop half way", {.change = between(3, ever, is_silent)}, 0, {}, "do not cover"},
  };
  for (const auto& [when, run, joules, method, remark] : rows) {
    SCOPED_TRACE(when);
    const Energy energy = judged(run).energy;
    EXPECT_EQ(energy.method, method);
    EXPECT_EQ(energy.amount.has_value(), method.has_value());
    EXPECT_NEAR(energy.amount.value_or(Joules{0}).value, joules, 10);
    EXPECT_EQ(energy.remark.has_value(), *remark != '\0');
    EXPECT_NE(energy.remark.value_or("").find(remark), std::string::npos) << energy.remark.value_or("");
  }
}

// clang-format on

}  // namespace
}  // namespace gputare::built
