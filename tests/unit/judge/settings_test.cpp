#include <gtest/gtest.h>

#include "built_run.hpp"

namespace gputare::built {
namespace {

using Change = std::function<void(Look&)>;

/// A run at 1485 MHz and a memory clock of 2619 MHz, under `settings`.
Summary judged_under(const GpuSettings& settings, const Change& change = {}, bool adopted = false) {
  return judged(Run{.lock = 1485,
                    .change =
                        [&](Look& look) {
                          look.sample.memory_clock = Megahertz{2619};
                          if (settings.power_limit) look.settings = {setting_of("power-limit", Watts{300})};
                          if (change && look.running) change(look);
                        },
                    .edit =
                        [&](std::vector<Event>& events) {
                          AppliedLock& lock = first<Locked>(events).locks.front();
                          lock.settings = settings;
                          lock.adopted = adopted;
                        }});
}

Change clock_between(double from, double to, double clock, std::uint64_t reasons = 0) {
  return [=](Look& look) {
    if (!look.in(from, to)) return;
    look.sample.clock = Megahertz{clock};
    look.flag(reasons);
  };
}

/// "RULE: MESSAGE" of each finding.
std::string findings_of(const Summary& summary) {
  std::string text;
  for (const Finding& finding : summary.findings)
    text.append(name_of(finding.rule)).append(": ").append(finding.message).append("\n");
  return text;
}

constexpr GpuSettings base{.named_clock = NamedClock::base};
constexpr GpuSettings peak{.named_clock = NamedClock::max};
constexpr GpuSettings memory{.memory_clock = Megahertz{2619}};
constexpr GpuSettings limited{.power_limit = Watts{300}};
constexpr auto cap = ThrottleReasons::power_cap;

TEST(VerdictOnSettings, HoldsEachAgainstTheSamples) {
  const auto memory_at = [](Reading<Megahertz> clock) {
    return [=](Look& look) { look.sample.memory_clock = clock; };
  };
  const struct {
    const char* when;
    GpuSettings settings;
    Change change;
    std::string begins;
  } rows[] = {
      {"a named clock stays on one level", base, {}, ""},
      {"it is low, but steady", base, clock_between(0, 9, 600), ""},
      {"it ramps up while utilization lags", base, clock_between(0, 0.8, 345), ""},
      {"it dips", base, clock_between(3, 3.5, 1200),
       "clock-off-lock: ran at 1200 MHz, below the base clock of 1485 MHz"},
      {"its lock is taken away", base, clock_between(4.5, 9, 1980),
       "clock-off-lock: ran at 1980 MHz, above the base"},
      {"power holds it down for most of the run", base, clock_between(1.5, 9, 1300, cap),
       "clock-off-lock: ran at 1300 MHz, below the base clock of 1485 MHz"},
      {"power holds it down throughout", base, clock_between(0, 9, 1300, cap),
       "lock-unverified: the base clock was not"},
      {"power holds the top clock down", peak, clock_between(2, 9, 1300, cap), "power-capped"},
      {"the memory clock holds", memory, {}, ""},
      {"the memory clock is low", memory, memory_at(Megahertz{1593}),
       "clock-off-lock: its memory ran at 1593 MHz, below the 2619 MHz memory lock"},
      {"the memory clock cannot be read", memory, memory_at(Missing::failed),
       "lock-unverified: the 2619 MHz memory lock"},
      {"our power limit holds the clock very low", limited, clock_between(0, 9, 500, cap), "power-capped"},
      {"the clock is very low for no reason", limited, clock_between(0, 9, 500), "slow-clock"},
      {"our power limit holds a lock down",
       {.clock = Megahertz{1485}, .power_limit = Watts{300}},
       clock_between(0, 9, 1200, cap),
       "power-capped"},
  };
  for (const auto& [when, settings, change, begins] : rows) {
    const Summary summary = judged_under(settings, change);
    EXPECT_EQ(summary.findings.size(), begins.empty() ? 0U : 1U)
        << "when " << when << ": " << findings_of(summary);
    EXPECT_EQ(findings_of(summary).substr(0, begins.size()), begins) << "when " << when;
  }
}

TEST(VerdictOnSettings, AdviceForAnAdoptedLockNamesTheLockCommand) {
  for (const bool adopted : {false, true}) {
    const auto summary = judged_under({.clock = Megahertz{1485}}, clock_between(2, 4, 1300, cap), adopted);
    EXPECT_EQ(summary.findings.at(0).next_step.find("gputare lock --lock-clocks") != std::string::npos,
              adopted);
  }
}

}  // namespace
}  // namespace gputare::built
