#include <gtest/gtest.h>
#include <malloc.h>

#include <cmath>
#include <random>
#include <set>

#include "built_run.hpp"
#include "model/metrics.hpp"
#include "ownership/ownership.hpp"

namespace gputare::built {
namespace {

using Events = std::vector<Event>;
using Reasons = ThrottleReasons;

/// "VERDICT rule rule ...", each rule once.
std::string gist(const Summary& summary) {
  std::string text{summary.verdict ? name_of(*summary.verdict) : "none"};
  std::set<Rule> seen;
  for (const Finding& finding : summary.findings)
    if (seen.insert(finding.rule).second) text.append(" ").append(name_of(finding.rule));
  return text;
}

struct Row {
  const char* when;
  const char* want;
  Run run;
};

void expect(const std::vector<Row>& rows) {
  for (const auto& [when, want, run] : rows) EXPECT_EQ(gist(judged(run)), want) << "when " << when;
}

using Change = std::function<void(Look&)>;

Change between(double from, double to, const Change& change) {
  return [=](Look& look) {
    if (look.in(from, to)) change(look);
  };
}
Change both(const Change& one, const Change& other) {
  return [=](Look& look) {
    one(look);
    other(look);
  };
}
Change joins(const GpuProcess& process) {
  return [=](Look& look) { look.processes.push_back(process); };
}
Change runs_at(double clock, std::uint64_t reasons = 0) {
  return [=](Look& look) {
    look.sample.clock = Megahertz{clock};
    look.flag(reasons);
  };
}
Change flags(std::uint64_t reasons) {
  return [=](Look& look) { look.flag(reasons); };
}
template <class T>
Change reads(Reading<T> Sample::* member, std::type_identity_t<Reading<T>> reading) {
  return [=](Look& look) { look.sample.*member = reading; };
}
Change holds_unlisted(Bytes size) {
  return [=](Look& look) { look.unlisted = size; };
}
Change raises_xid(int xid) {
  return [=](Look& look) { look.fault = Fault{.xid = xid}; };
}
Change on_gpu(int gpu, const Change& change) {
  return [=](Look& look) {
    if (look.gpu == gpu) change(look);
  };
}
void idles(Look& look) { look.idle(); }
void is_silent(Look& look) { look.silent = true; }

constexpr double ever = 1e9;

// clang-format off

TEST(Owner, FollowsDescentThenPatternsThenType) {
  const RunIdentity run{"run-1", lead, command};
  const Policy policy{.own = {{.name_glob = "vllm*"}, {.name_glob = "text-generation-launcher"}}, .ignore = {{.pid = 77}}};
  const auto with = [](GpuProcess process, auto change) { change(process); return process; };
  const struct { const char* when; GpuProcess process; Owner want; } rows[] = {
      {"it is CMD", ours(), Owner::ours},
      {"it is an orphan that the lead adopted", process({1020, 150}, "w", {{lead}}), Owner::ours},
      {"it was the lead's child before CMD", process({1020, 150}, "w", {{{1005, 99}}, {lead}}), Owner::foreign},
      {"the lead's PID was another's", process({1020, 150}, "w", {{{3, lead.pid}}}), Owner::foreign},
      {"an ancestor has our run id", process({1020, 150}, "w", {{{5, 5}, "sshd", "run-1"}}), Owner::ours},
      {"an ancestor has another run id", process({1020, 150}, "w", {{{5, 5}, "sh", "run-2"}}), Owner::foreign},
      {"an ancestor matches --own", process({9, 9}, "worker", {{{5, 5}, "vllm-serve"}}), Owner::ours},
      {"the kernel cut its name", process({9, 9}, "text-generation"), Owner::ours},
      {"an ancestor matches --ignore", process({9, 9}, "w", {{{5, 77}}}), Owner::ignored},
      {"only its driver PID is known, and ignored", unresolved(77), Owner::ignored},
      {"only its driver PID is known", unresolved(78), Owner::unknown},
      {"it was ours and has exited", with(ours(), [](auto& p) { p.lookup = Lookup::exited; }), Owner::ours},
      {"it is an idle C+G process", with(stranger(), [](auto& p) { p.graphics = true; }), Owner::desktop},
      {"it is a game", with(stranger(), [](auto& p) { p.graphics = true; p.busy = Ratio{0.5}; }), Owner::foreign},
  };
  for (const auto& [when, process, want] : rows) EXPECT_EQ(owner_of(process, policy, &run, true), want) << "when " << when;
  EXPECT_EQ(owner_of(ours(), {}, nullptr, true), Owner::foreign);
}

TEST(Verdict, AHealthyRunIsClean) {
  expect({
      {"nothing happens", "clean", {}},
      {"it is in a container", "clean", {.in_container = true}},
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
  });
}

TEST(Verdict, NamesForeignProcessesOfTheRunAlone) {
  const auto born_later = process({command.start_ticks + 700, 4100}, "python");
  expect({
      {"one comes and goes", "contaminated foreign-process", {.change = between(2, 2.5, joins(stranger()))}},
      {"one is there before a short run", "contaminated foreign-process gpu-unused", {.seconds = 0.002, .change = between(-1, 0, joins(stranger()))}},
      {"one shows in a prompt closing look", "contaminated foreign-process", {.change = between(5.9, ever, joins(stranger()))}},
      {"one shows in a late closing look", "inconclusive unknown-process", {.closing_delay = 2, .change = between(5.9, ever, joins(stranger()))}},
      {"one was born after the end", "clean", {.closing_delay = 2, .change = between(5.9, ever, joins(born_later))}},
      {"it is ignored", "clean", {.policy = {.ignore = {{.name_glob = "py*"}}}, .change = joins(stranger())}},
      {"the rule is a note", "clean foreign-process", {.policy = {.effects = {{Rule::foreign_process, Effect::note}}}, .change = joins(stranger())}},
      {"the rule is off", "clean", {.policy = {.effects = {{Rule::foreign_process, Effect::off}}}, .change = joins(stranger())}},
  });
  const Finding finding = judged({.change = between(2, 3.1, joins(stranger()))}).findings.at(0);
  EXPECT_EQ(finding.message, "pid 4100 (python, user ana, 1024 MiB) used the GPU");
  EXPECT_DOUBLE_EQ(finding.start.count(), 2);
  EXPECT_DOUBLE_EQ(finding.end.count(), 3);
}

TEST(Verdict, PresumesHostPidsOursUpToTheDeviceHolders) {
  const Change hidden = [](Look& l) { l.processes.assign(l.running ? 1 : 0, unresolved(9000 + l.gpu)); l.holders = l.running ? 1 : 0; };
  const Change children = [](Look& l) { l.processes.assign(l.running ? 1 : 0, unresolved(9000 + static_cast<int>(l.time * 10))); l.holders = l.running ? 1 : 0; };
  const Change two_holders = [](Look& l) { l.holders = l.running ? 2 : 0; };
  const Change succeeded = [](Look& l) { if (l.running) l.processes = {unresolved(9500)}; };
  expect({
      {"one holder explains one PID", "clean presumed-ours", {.change = hidden}},
      {"one holder cannot explain two", "inconclusive unknown-process presumed-ours", {.change = both(hidden, between(2, 4, joins(unresolved(9500))))}},
      {"the next process overlaps the last one's teardown", "clean presumed-ours", {.change = both(both(hidden, between(2, 3.5, joins(unresolved(9500)))), between(3.5, ever, succeeded))}},
      {"two AMD ranks leave no holder for a third PID", "inconclusive unknown-process presumed-ours", {.gpus = 2, .vendor = Vendor::amd, .change = both(both(hidden, two_holders), on_gpu(1, between(2, 4, joins(unresolved(9500)))))}},
      {"a PID outstays our children", "inconclusive unknown-process presumed-ours", {.change = both(children, between(2, 3, joins(unresolved(8000))))}},
      {"our children come and go", "clean presumed-ours", {.change = children}},
      {"the PID was there before CMD", "inconclusive unknown-process", {.change = both(joins(unresolved(9500)), two_holders)}},
      {"a PID is seen once", "clean presumed-ours", {.change = between(2, 2.1, joins(unresolved(9500, Lookup::exited)))}},
      {"a PID stays hidden", "inconclusive unknown-process", {.change = between(2, 3, joins(unresolved(9500, Lookup::hidden)))}},
  });
}

TEST(Verdict, BalancesMemoryLikeALedger) {
  const Change children = between(0, 6, [](Look& l) { l.processes = {process({1020, 200 + static_cast<int>(l.time * 2)}, "w", {{lead}})}; });
  const Change hidden_tenant = between(2, 5.6, holds_unlisted(gibibytes(7)));
  expect({
      {"N4: it appears in a container", "inconclusive unknown-process", {.in_container = true, .change = hidden_tenant}},
      {"it appears on the host", "clean unknown-process", {.change = hidden_tenant}},
      {"it lasts under two seconds", "clean", {.in_container = true, .change = between(2, 3.9, holds_unlisted(gibibytes(7)))}},
      {"it is within the threshold", "clean", {.in_container = true, .change = between(0, ever, holds_unlisted(mebibytes(128)))}},
      {"it keeps moving", "clean", {.in_container = true, .change = between(0, ever, [](Look& l) { l.unlisted = gibibytes(1 + l.time); })}},
      {"N9: the driver gives 0 bytes a process", "clean", {.in_container = true, .change = both(hidden_tenant, [](Look& l) { for (auto& p : l.processes) p.memory = Bytes{0}; })}},
      {"each child of ours leaves its memory for a while", "clean", {.in_container = true, .change = both(children, between(0.6, ever, holds_unlisted(gibibytes(1))))}},
      {"it is more than they held", "inconclusive unknown-process", {.in_container = true, .change = both(children, between(0.6, ever, holds_unlisted(gibibytes(20))))}},
      {"the gate let it pass", "clean", {.in_container = true, .change = holds_unlisted(mebibytes(900))}},
      {"it came just after the gate", "inconclusive unknown-process", {.in_container = true, .change = holds_unlisted(gibibytes(7))}},
      {"no gate saw it", "inconclusive unknown-process", {.in_container = true, .no_wait = true, .change = holds_unlisted(gibibytes(7))}},
      {"no gate saw it, and it is little", "clean", {.in_container = true, .no_wait = true, .change = holds_unlisted(mebibytes(900))}},
  });
}

TEST(Verdict, HoldsBusyClocksAgainstTheLock) {
  const Change bursts = [](Look& l) { if (std::fmod(l.time + 0.01, 1.5) > 0.8) l.sample.clock = Megahertz{140};
                                      if (std::fmod(l.time + 0.01, 1.5) > 1.2) l.sample.busy = Ratio{0}; };
  expect({
      {"N14: the power limit pulls it down", "contaminated clock-off-lock", {.lock = 1830, .change = between(0.3, 6, runs_at(1600, Reasons::power_cap))}},
      {"N14: likewise in a short run", "contaminated clock-off-lock", {.seconds = 1, .lock = 1830, .change = between(0.3, 1, runs_at(1600, Reasons::power_cap))}},
      {"the lock is at the top", "clean power-capped", {.lock = 1980, .change = between(0.3, 6, runs_at(1600, Reasons::power_cap))}},
      {"the lock is at the top, and only power shows the limit", "clean power-capped unsupported", {.lock = 1980, .change = [](Look& l) {
         l.sample.clock = Megahertz{1600}; l.sample.power = Watts{695}; l.sample.throttle_reasons = Missing::not_supported;
         l.sample.thermal_time = Missing::not_supported; l.sample.power_capped_time = Missing::not_supported;
       }}},
      {"it dips in the middle", "contaminated clock-off-lock", {.lock = 1410, .change = between(3, 3.2, runs_at(1300))}},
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

TEST(Verdict, CountsAClockThatDwellsOffItsLevel) {
  const Change shows_idleness = between(-1, 0, flags(Reasons::idle));
  const auto busy = [](double share) { return reads(&Sample::busy, Ratio{share}); };
  const Change bursts = [](Look& l) { if (std::fmod(l.time + 0.01, 0.5) > 0.3) { l.sample.busy = Ratio{0}; l.sample.clock = Megahertz{140}; } };
  const char* const off_lock = "contaminated clock-off-lock";
  expect({
      {"it dips in the first second", off_lock, {.lock = 1410, .change = between(0.1, 0.9, runs_at(1000))}},
      {"it dips in the last second", off_lock, {.lock = 1410, .change = between(5.1, 6, runs_at(1000))}},
      {"it dips for half a second there", "clean", {.lock = 1410, .change = between(5.5, 6, runs_at(1000))}},
      {"it dips for 1 s of 300", off_lock, {.seconds = 300, .lock = 1410, .change = between(9, 10, runs_at(1000))}},
      {"the lock is gone for 1 s of 300", off_lock, {.seconds = 300, .lock = 1410, .change = between(9, 10, runs_at(1980))}},
      {"it dips through several bursts", off_lock, {.vendor = Vendor::amd, .lock = 1410, .change = both(between(2, 4, runs_at(600)), bursts)}},
      {"it dips under a light load", off_lock, {.lock = 1410, .change = both(both(shows_idleness, busy(0.2)), between(2, 3, runs_at(345)))}},
      {"that GPU hides its idleness", "clean lock-unverified", {.lock = 1410, .change = both(busy(0.2), between(2, 3, runs_at(345)))}},
      {"an AMD GPU has little to do", "clean lock-unverified", {.vendor = Vendor::amd, .lock = 1410, .change = both(busy(0.2), runs_at(900))}},
      {"and it names the power limit", off_lock, {.vendor = Vendor::amd, .lock = 1410, .change = both(busy(0.2), runs_at(900, Reasons::power_cap))}},
      {"with no lock, it falls by a third", "contaminated slow-clock", {.change = between(2, 3, runs_at(1320))}},
      {"it does so before utilization has risen", "contaminated slow-clock", {.change = both(both(shows_idleness, between(0, 1.5, busy(0))), between(0, 1, runs_at(1320)))}},
      {"it falls by a fifth", "clean", {.change = between(2, 4, runs_at(1590))}},
      {"it is that low throughout", "clean", {.change = runs_at(1320)}},
      {"a governor lowers it with the load", "clean", {.change = both(shows_idleness, between(2, 5, both(runs_at(1320), busy(0.2))))}},
      {"the power limit lowers it", "clean power-capped", {.change = between(2, 4, runs_at(1000, Reasons::power_cap))}},
      {"AMD's power is near the limit", "clean", {.vendor = Vendor::amd, .change = between(2, 4, both(runs_at(1000), reads(&Sample::power, Watts{600})))}},
  });
  EXPECT_EQ(judged({.lock = 1410, .change = between(0.1, 0.9, runs_at(1000))}).findings.at(0).message,
            "ran at 1000 MHz, below the 1410 MHz lock, for 0.80 s, with no reason given");
}

TEST(Verdict, TellsAGameFromADesktop) {
  const auto draws = [](double share) {
    GpuProcess game = stranger();
    game.compute = false;
    game.graphics = true;
    game.busy = Ratio{share};
    return joins(game);
  };
  expect({
      {"it takes a third of the GPU", "contaminated foreign-process display-active", {.change = between(2, 3, draws(0.33))}},
      {"it does so in one list", "clean display-active", {.change = between(2, 2.1, draws(0.33))}},
      {"it takes a tenth", "clean display-active", {.change = draws(0.1)}},
      {"it has the idle GPU to itself", "clean display-active", {.change = between(0, 3, both(idles, draws(0.33)))}},
  });
}

TEST(Verdict, FindsSlowAndFaultyDevices) {
  const Change lower_limit = [](Look& l) { l.settings[0].value = "500 W"; };
  expect({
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
      {"reads fail for 2 s of 100", "clean", {.seconds = 100, .change = between(2, 4, fails)}},
      {"reads fail around a short run", "inconclusive telemetry-gap gpu-unused", {.seconds = 0.002, .change = fails}},
      {"the list fails", "inconclusive telemetry-gap", {.change = between(2, 4, [](Look& l) { l.list_failure = Missing::failed; })}},
      {"the host stalls for 250 ms of 2 s", "clean", {.seconds = 2, .change = between(1, 1.3, is_silent)}},
      {"samples stop for 1 s", "inconclusive telemetry-gap", {.change = between(2, 3, is_silent)}},
      {"N26: a slow driver widens the interval", "clean", {.change = slow_driver}},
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

TEST(Verdict, JudgesTheGpusThatCmdUsed) {
  const Change neighbour = on_gpu(1, both(idles, joins(stranger())));
  const Change blips = both(idles, on_gpu(0, between(0.1, 0.3, holds_unlisted(gibibytes(1)))));
  expect({
      {"a neighbour has another GPU", "clean", {.gpus = 2, .change = neighbour}},
      {"that GPU was named", "contaminated foreign-process", {.gpus = 2, .named = true, .change = neighbour}},
      {"CMD used none", "contaminated foreign-process gpu-unused", {.gpus = 2, .change = both(idles, neighbour)}},
      {"CMD was too brief to be listed", "clean", {.seconds = 0.4, .gpus = 2, .change = both(blips, neighbour)}},
      {"a hidden neighbour takes another GPU", "clean", {.gpus = 2, .in_container = true, .change = on_gpu(1, both(idles, between(1, ever, holds_unlisted(gibibytes(7)))))}},
      {"another GPU's list fails", "inconclusive telemetry-gap", {.gpus = 2, .change = on_gpu(1, both(idles, [](Look& l) { l.list_failure = Missing::failed; }))}},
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
  Judge judge{[](Policy& policy) { policy.effects[Rule::power_capped] = Effect::contaminated; }};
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
      metrics.at(below(metrics.size())).set(sampled->sample, wild());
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
  EXPECT_LT(judge.finish().findings.size(), 40U);
}

}  // namespace
}  // namespace gputare::built
