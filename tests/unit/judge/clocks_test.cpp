#include "changes.hpp"

namespace gputare::built {
namespace {

// clang-format off

TEST(Verdict, HoldsBusyClocksAgainstTheLock) {
  const Change bursts = [](Look& l) { if (std::fmod(l.time + 0.01, 1.5) > 0.8) l.sample.clock = Megahertz{140};
                                      if (std::fmod(l.time + 0.01, 1.5) > 1.2) l.sample.busy = Ratio{0}; };
  expect({
      {"N14: the power limit pulls it down", "contaminated clock-off-lock", {.lock = 1830, .change = between(0.3, 6, runs_at(1600, Reasons::power_cap))}},
      {"N14: likewise in a short run", "contaminated clock-off-lock", {.seconds = 1, .lock = 1830, .change = between(0.3, 1, runs_at(1600, Reasons::power_cap))}},
      {"the lock is at the top", "clean power-capped", {.lock = 1980, .change = between(0.3, 6, runs_at(1600, Reasons::power_cap))}},
      {"the lock is at the top, and a ramp ends at the power limit", "clean power-capped", {.lock = 1980, .change = both(between(0, 0.4, runs_at(700)), between(0.4, 6, runs_at(1600, Reasons::power_cap)))}},
      {"the lock is at the top, and only power shows the limit", "clean power-capped unsupported", {.lock = 1980, .change = [](Look& l) {
         l.sample.clock = Megahertz{1600}; l.sample.power = Watts{695}; l.sample.throttle_reasons = Missing::not_supported;
         l.sample.thermal_time = Missing::not_supported; l.sample.power_capped_time = Missing::not_supported;
       }}},
      {"it dips in the middle", "contaminated clock-off-lock", {.lock = 1410, .change = between(3, 3.2, runs_at(1300))}},
      {"one AMD sample is read as a child ends", "clean", {.vendor = Vendor::amd, .lock = 1410, .change = between(3, 3.1, runs_at(800))}},
      {"two are low", "contaminated clock-off-lock", {.vendor = Vendor::amd, .lock = 1410, .change = both(between(2, 2.1, runs_at(800)), between(3, 3.1, runs_at(800)))}},
      {"it dips for under 1%", "clean", {.seconds = 30, .lock = 1410, .change = between(3, 3.2, runs_at(1300))}},
      {"it is within 2%", "clean", {.lock = 1410, .change = runs_at(1385)}},
      {"it is 3% off", "contaminated clock-off-lock", {.lock = 1410, .change = runs_at(1365)}},
      {"it is 3% off on AMD", "clean", {.vendor = Vendor::amd, .lock = 1410, .change = runs_at(1365)}},
      {"it ramps up, and utilization lags at the end", "clean", {.lock = 1410, .change = both(between(0, 0.9, [](Look& l) { l.sample.clock = Megahertz{345 + 1000 * l.time}; }), between(5.1, 6, runs_at(345)))}},
      {"an idle GPU names the power limit while utilization lags", "clean", {.lock = 1410, .change = between(5.1, 6, runs_at(140, Reasons::power_cap))}},
      {"A9: it dips between bursts", "clean", {.vendor = Vendor::amd, .lock = 1400, .change = bursts}},
      {"the GPU says that it is idle", "clean", {.lock = 1410, .change = between(2, 4, runs_at(345, Reasons::idle))}},
      {"a short run never reaches --expect-clocks", "contaminated clock-off-lock", {.seconds = 2, .policy = {.expected_clock = Megahertz{1980}}, .change = runs_at(1410)}},
      {"a short run is above --expect-clocks", "contaminated clock-off-lock", {.seconds = 1, .policy = {.expected_clock = Megahertz{1410}}}},
      {"every busy sample may be lag", "clean lock-unverified", {.seconds = 0.9, .lock = 1410, .change = runs_at(345)}},
  });
}

TEST(Verdict, CountsAClockThatStandsStillOffItsLock) {
  const Change shows_idleness = between(-1, 0, flags(Reasons::idle));
  const auto busy = [](double share) { return reads(&Sample::busy, Ratio{share}); };
  const Change bursts = [](Look& l) { if (std::fmod(l.time + 0.01, 0.5) > 0.3) { l.sample.busy = Ratio{0}; l.sample.clock = Megahertz{140}; } };
  const char* const off_lock = "contaminated clock-off-lock";
  expect({
      {"it dips in the first second", off_lock, {.lock = 1410, .change = between(0.1, 0.9, runs_at(1000))}},
      {"it dips in the last second", off_lock, {.lock = 1410, .change = between(5.1, 6, runs_at(1000))}},
      {"it dips from the start, and utilization lags", off_lock, {.lock = 1410, .change = both(between(0, 1.1, runs_at(1000)), between(0, 0.5, busy(0)))}},
      {"it dips for half a second there", "clean", {.lock = 1410, .change = between(5.5, 6, runs_at(1000))}},
      {"it dips for 1 s of 300", off_lock, {.seconds = 300, .lock = 1410, .change = between(9, 10, runs_at(1000))}},
      {"the lock is gone for 1 s of 300", off_lock, {.seconds = 300, .lock = 1410, .change = between(9, 10, runs_at(1980))}},
      {"it dips through several bursts", off_lock, {.vendor = Vendor::amd, .lock = 1410, .change = both(between(2, 4, runs_at(600)), bursts)}},
      {"it dips under a light load", off_lock, {.lock = 1410, .change = both(both(shows_idleness, busy(0.2)), between(2, 3, runs_at(345)))}},
      {"the hardware-slowdown bit flickers in the first second", off_lock, {.lock = 1410, .change = both(between(0.1, 0.9, runs_at(1000)), between(0.4, 0.5, flags(Reasons::hardware_slowdown)))}},
      {"that GPU hides its idleness", "clean", {.lock = 1410, .change = both(busy(0.2), between(2, 3, runs_at(345)))}},
      {"but its clock is no idle one", off_lock, {.lock = 1410, .change = both(busy(0.2), between(2, 3, runs_at(1200)))}},
      {"an AMD GPU has little to do", "clean lock-unverified", {.vendor = Vendor::amd, .lock = 1410, .change = both(busy(0.2), runs_at(900))}},
      {"and it names the power limit", off_lock, {.vendor = Vendor::amd, .lock = 1410, .change = both(busy(0.2), runs_at(900, Reasons::power_cap))}},
  });
  EXPECT_EQ(judged({.lock = 1410, .change = between(0.1, 0.9, runs_at(1000))}).findings.at(0).message,
            "ran at 1000 MHz, below the 1410 MHz lock, for 0.80 s, with no reason given");
}

Change load_of(double share) { return reads(&Sample::busy, Ratio{share}); }
Change draws(double watts) { return reads(&Sample::power, Watts{watts}); }

TEST(Verdict, SeesADipBeforeUtilizationHasTurnedUp) {
  const Change lags = between(0, 1, load_of(0));
  const Change dips = between(0.2, 1.3, runs_at(1400));
  expect({
      {"the dip goes on into the work", "inconclusive slow-clock", {.change = both(lags, dips)}},
      {"the first utilization is of a part of its window", "inconclusive slow-clock", {.change = both(both(lags, dips), between(1, 2, load_of(0.4)))}},
      {"the driver calls that time idle", "clean", {.change = both(both(lags, dips), between(0.2, 1, flags(Reasons::idle)))}},
      {"the GPU rests 5% low, and begins there", "clean", {.change = both(lags, between(0, 1.3, runs_at(1880)))}},
      {"a light load dips, and is heavier for a moment at its end", "inconclusive slow-clock", {.change = both(between(0, 5.5, load_of(0.65)), between(0.1, 1.5, runs_at(1400)))}},
      {"a light load dips, and later wanders a little", "inconclusive slow-clock", {.change = both(both(load_of(0.65), between(2, 3.1, runs_at(1700))), between(4, 5, runs_at(1920)))}},
      {"the GPU has rested there for long", "clean", {.change = both(between(0, 3, load_of(0)), between(0, 3.3, runs_at(1400)))}},
  });
}

TEST(Verdict, HoldsAClockAgainstItsLockWithoutUtilization) {
  const Change mig = reads(&Sample::busy, Missing::not_supported);
  const Change wanders = [](Look& l) { l.sample.clock = Megahertz{std::fmod(l.time + 0.01, 0.2) < 0.1 ? 1500.0 : 1600.0}; };
  EXPECT_EQ(judged({.lock = 1410, .change = both(mig, between(2, 4, wanders))}).verdict, Verdict::contaminated);
  EXPECT_EQ(judged({.lock = 1410, .change = mig}).verdict, Verdict::clean);
}

TEST(Verdict, SaysWhichClockACardReaches) {
  const auto finding = judged({.lock = 1980, .change = runs_at(1620)}).findings.at(0);
  EXPECT_EQ(finding.effect, Effect::contaminated);
  EXPECT_EQ(finding.message, "does not reach the 1980 MHz lock: it stays at 1620 MHz, with no reason given");
  EXPECT_EQ(finding.next_step, "for a lock that holds, use --lock-clocks 1620 or less");

  const auto at_max = [](const char* name, const Change& change) {
    return built::Run{.lock = 1980, .change = both(runs_at(1620), change), .edit = [=](Events& events) {
      first<Hello>(events).gpus[0].name = name;
      first<Locked>(events).locks[0].settings.named_clock = NamedClock::max;
    }};
  };
  expect({
      {"a GeForce stops short of max", "clean clock-off-lock", at_max("NVIDIA GeForce RTX 4090", runs_at(1620))},
      {"and then dips", "contaminated slow-clock clock-off-lock", at_max("NVIDIA GeForce RTX 4090", between(2, 3, runs_at(1450)))},
      {"it is at half its top", "inconclusive slow-clock clock-off-lock", at_max("NVIDIA GeForce RTX 4090", runs_at(990))},
      {"an H100 stops short of max", "contaminated clock-off-lock", at_max("NVIDIA H100", runs_at(1620))},
  });
}

TEST(Verdict, FindsAFallOfAFreeClockInSteadyWork) {
  const Change flickers = [](Look& l) { l.sample.clock = Megahertz{1600}; if (std::fmod(l.time + 0.01, 1.0) < 0.2) l.flag(Reasons::power_cap); };
  const Change dip = between(2, 3, runs_at(1782));
  const char* const fell = "contaminated slow-clock";
  expect({
      {"it is 10% down for 1 s", fell, {.change = dip}},
      {"that is 1 s of 300", fell, {.seconds = 300, .change = dip}},
      {"it is read once a second", fell, {.interval = 1, .change = dip}},
      {"one sample in 5 s is low", "clean", {.seconds = 30, .interval = 5, .change = between(15, 16, runs_at(1782))}},
      {"two are", fell, {.seconds = 30, .interval = 5, .change = between(15, 21, runs_at(1782))}},
      {"one draws more, on a GPU that has met its limit", "clean power-capped", {.seconds = 12, .interval = 1, .change = both(between(1, 3, flags(Reasons::power_cap)), between(8, 9, both(runs_at(1782), draws(450))))}},
      {"it draws more, but far less than at that limit", "contaminated slow-clock power-capped", {.seconds = 12, .interval = 1, .change = both(between(1, 3, both(flags(Reasons::power_cap), draws(700))), between(8, 9, both(runs_at(1782), draws(450))))}},
      {"the limit is met two seconds later", "contaminated slow-clock power-capped", {.seconds = 12, .interval = 0.999, .change = both(between(6.5, 9, runs_at(1782, Reasons::power_cap)), between(4.5, 5.5, runs_at(1782)))}},
      {"only the power-cap counter grows, well below the limit", fell, {.change = both(dip, [](Look& l) { l.sample.power = Watts{600}; l.sample.power_capped_time = Seconds{7000 + l.time / 5}; })}},
      {"the hardware-slowdown bit flickers meanwhile", fell, {.change = both(dip, between(2.4, 2.6, flags(Reasons::hardware_slowdown)))}},
      {"it is read 100 times a second", fell, {.interval = 0.01, .change = dip}},
      {"it takes several levels", fell, {.change = both(between(2, 2.4, runs_at(1780)), between(2.4, 2.8, runs_at(1500)))}},
      {"it never comes back", fell, {.seconds = 60, .change = between(2, 60, runs_at(1700))}},
      {"the driver names a clocks setting", fell, {.change = between(2, 3, runs_at(1782, 0x2))}},
      {"it is down for 0.4 s", "clean", {.change = between(2, 2.4, runs_at(1000))}},
      {"it is 4% down", "clean", {.change = between(2, 4, runs_at(1905))}},
      {"it is 6% down", "clean clock-moved", {.change = between(2, 4, runs_at(1860))}},
      {"the user will not have that", "inconclusive clock-moved", {.policy = {.effects = {{RuleId::clock_moved, Effect::inconclusive}}}, .change = between(2, 4, runs_at(1860))}},
      {"slow-clock is only a note", "inconclusive clock-moved slow-clock", {.policy = {.effects = {{RuleId::slow_clock, Effect::note}, {RuleId::clock_moved, Effect::inconclusive}}}, .change = dip}},
      {"many single samples are low", "clean", {.change = [](Look& l) { if (std::fmod(l.time + 0.01, 0.4) < 0.1) l.sample.clock = Megahertz{1600}; }}},
      {"one sample is high", "clean", {.change = both(runs_at(1750), between(2, 2.1, runs_at(1980)))}},
      {"the GPU is idle then", "clean", {.change = between(2, 4, runs_at(345, Reasons::idle))}},
      {"the power limit lowers it", "clean power-capped", {.change = between(2, 4, runs_at(1000, Reasons::power_cap))}},
      {"the power limit is named on and off", "clean power-capped", {.change = between(1.5, 5, flickers)}},
      {"it falls further than the limit had it", "contaminated slow-clock power-capped", {.change = both(runs_at(1850, Reasons::power_cap), between(2, 3, runs_at(1600)))}},
      {"AMD's is a fifth down", "clean clock-moved", {.vendor = Vendor::amd, .change = between(2, 4, runs_at(1590))}},
      {"AMD's is a third down", fell, {.vendor = Vendor::amd, .change = between(2, 3, runs_at(1320))}},
      {"AMD's first low sample still names the limit", "contaminated slow-clock power-capped", {.vendor = Vendor::amd, .change = both(between(2, 3, runs_at(1320)), between(1, 2.1, flags(Reasons::power_cap)))}},
      {"AMD's power is near the limit", "clean", {.vendor = Vendor::amd, .change = between(2, 4, both(runs_at(1000), draws(600)))}},
  });
  const auto finding = judged({.change = dip}).findings.at(0);
  EXPECT_EQ(finding.message, "worked at 1782 MHz for 1.00 s with no reason given, and ran at up to 1980 MHz otherwise");
  EXPECT_NEAR(finding.start.count(), 1.9, 1e-3);
  EXPECT_NEAR(finding.end.count(), 3, 1e-3);
}

TEST(Verdict, TakesNoRestingClockForAFall) {
  // As an A100 PCIe and an RTX 5090 do: it rests with no idle bit, and its utilization lags by 0.3 s.
  const Change rests = both(runs_at(1075), load_of(0));
  const Change light = between(0, 6, load_of(0.3));
  const Change dip = between(3, 4, runs_at(1650));
  const Change bursts = [](Look& l) { if (std::fmod(l.time + 0.01, 0.7) > 0.4) l.sample.busy = Ratio{0}; };
  const char* const stepped = "inconclusive slow-clock";
  expect({
      {"it rests between two pieces of work", "clean", {.change = both(between(2, 4, rests), between(2, 2.3, load_of(1)))}},
      {"it does light work at its resting clock", "clean", {.change = both(both(light, between(0, 1, rests)), between(3, 5, runs_at(1075)))}},
      {"or at its application clock", "clean", {.change = both(both(light, dip), [](Look& l) { l.settings.push_back(setting_of("application-clock", Megahertz{1650}, Megahertz{1650})); })}},
      {"its clock follows the load", "clean", {.change = both(dip, between(3, 4, load_of(0.4)))}},
      {"its clock hunts, as a laptop's does", "clean", {.change = both(both(light, dip), between(1, 2, runs_at(1800)))}},
      {"it steps down under the same light load", stepped, {.change = both(light, dip)}},
      {"it does so through several bursts", stepped, {.change = both(bursts, between(2, 4, runs_at(1650)))}},
      {"it does so in the last second", stepped, {.change = between(5, 6, runs_at(1650))}},
      {"AMD's steps down under a light load", "clean clock-moved", {.vendor = Vendor::amd, .change = both(light, between(3, 4, runs_at(1000)))}},
      {"AMD's does so through full bursts", stepped, {.vendor = Vendor::amd, .change = both(bursts, between(2, 4, runs_at(1000)))}},
  });
}

TEST(Verdict, DoubtsAClockFarBelowTheTop) {
  expect({
      {"someone left a lock at 900 MHz", "inconclusive slow-clock", {.change = runs_at(900, 0x2)}},
      {"the run is short", "inconclusive slow-clock", {.seconds = 1.5, .change = runs_at(900)}},
      {"that clock is expected", "clean", {.policy = {.expected_clock = Megahertz{900}}, .change = runs_at(900, 0x2)}},
      {"it is just over two thirds", "clean", {.change = runs_at(1335)}},
      {"the power limit holds it there", "clean power-capped", {.change = runs_at(900, Reasons::power_cap)}},
      {"the load is light", "clean", {.change = both(runs_at(900), load_of(0.4))}},
      {"it is AMD's", "clean", {.vendor = Vendor::amd, .change = runs_at(900)}},
  });
  const auto advice = judged({.change = runs_at(900)}).findings.at(0).next_step;
  EXPECT_NE(advice.find("--expect-clocks 900"), std::string::npos);
  EXPECT_NE(advice.find("nvidia-smi -rgc"), std::string::npos);
}

TEST(Verdict, GoesByThePowerWhereNoReasonCanBeHad) {
  const Change no_reasons = [](Look& l) {
    l.sample.throttle_reasons = Missing::not_supported; l.sample.thermal_time = Missing::not_supported; l.sample.power_capped_time = Missing::not_supported;
  };
  const Change no_limit = both(no_reasons, [](Look& l) { l.settings.clear(); });
  const auto dips_at = [](double watts) { return between(2, 4, both(runs_at(1700), draws(watts))); };
  expect({
      {"it is far from the limit", "contaminated slow-clock unsupported", {.change = both(dips_at(400), no_reasons)}},
      {"it is near the limit", "clean unsupported", {.change = both(dips_at(600), no_reasons)}},
      {"the mean power gets there late", "clean power-capped unsupported", {.change = both(both(dips_at(690), between(2, 2.8, draws(450))), no_reasons)}},
      {"the limit is unknown, and the power stays", "clean power-capped unsupported", {.change = both(dips_at(400), no_limit)}},
      {"the limit is unknown, and the power falls", "contaminated slow-clock unsupported", {.change = both(dips_at(360), no_limit)}},
  });
}

TEST(Verdict, FindsSlowAndFaultyDevices) {
  const Change lower_limit = [](Look& l) { l.settings[0].value = "500 W"; };
  expect({
      {"it crawls at the power limit", "contaminated slow-clock power-capped", {.change = between(2, 3.5, runs_at(600, Reasons::power_cap))}},
      {"it crawls for 1.5 s", "contaminated slow-clock", {.change = between(2, 3.5, runs_at(600))}},
      {"it crawls for 0.5 s", "clean", {.change = between(2, 2.5, runs_at(600))}},
      {"it crawls, two thirds busy", "clean", {.change = both(runs_at(600), reads(&Sample::busy, Ratio{0.66}))}},
      {"one sample is hot", "contaminated throttled", {.change = between(2, 2.1, flags(Reasons::software_thermal))}},
      {"it was hot only before CMD", "clean", {.change = between(-1, 0, flags(Reasons::software_thermal))}},
      {"it is hot around a short run", "contaminated throttled gpu-unused", {.seconds = 0.002, .change = flags(Reasons::hardware_thermal)}},
      {"the brake's counter grows at the very end", "contaminated throttled", {.change = between(6, ever, reads(&Sample::power_brake_time, Seconds{0.02}))}},
      {"the bare slowdown bit flashes", "clean", {.change = between(2, 2.3, flags(Reasons::hardware_slowdown))}},
      {"the bare slowdown bit lasts", "contaminated throttled", {.change = between(2, 3, flags(Reasons::hardware_slowdown))}},
      {"a hardware Xid comes with the closing look", "contaminated device-error", {.change = between(6, ever, raises_xid(48))}},
      {"the error count has grown", "contaminated device-error", {.change = between(6, ever, reads(&Sample::uncorrected_errors, Count{4}))}},
      {"it is reset", "contaminated device-error", {.change = between(2, 2.1, reads(&Sample::clock, Missing::resetting))}},
      {"a setting changes and changes back", "contaminated setting-changed", {.change = between(2, 3, lower_limit)}},
      {"a setting cannot be read for a while", "clean", {.change = between(2, 3, [](Look& l) { l.settings.clear(); })}},
      {"a setting was odd from the start", "clean unusual-setting", {.change = lower_limit}},
      {"our lock moved a setting", "clean", {.lock = 1410, .change = [](Look& l) { l.settings = {{"performance-level", "perf_determinism", "auto"}}; }}},
      {"one of four lags", "clean straggler", {.gpus = 4, .change = on_gpu(2, runs_at(1700))}},
      {"one of four is a step behind", "clean", {.gpus = 4, .change = on_gpu(2, runs_at(1965))}},
  });
  EXPECT_EQ(judged({.change = between(1, 6, runs_at(1580, Reasons::power_cap))}).findings.at(0).message,
            "held at the 700 W power limit for 85% of the busy time; the clock fell from 1980 to 1580 MHz");
}

// clang-format on

}  // namespace
}  // namespace gputare::built
