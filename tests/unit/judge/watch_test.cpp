// What would make a run clean wrongly: another GPU, a hidden tenant, a starved host, a stall.

#include <random>

#include "changes.hpp"

namespace gputare::built {
namespace {

using Edit = std::function<void(Events&)>;

void insert_in_time(Events& events, Event event) {
  const auto later =
      std::ranges::find_if(events, [&](const Event& other) { return other.time > event.time; });
  events.insert(later, std::move(event));
}

/// The node has a second GPU, which the run does not watch.
Edit elsewhere(const GpuProcess& process, double from, std::optional<int> holders = {}) {
  return [=](Events& events) {
    first<Hello>(events).gpus.push_back({.index = 1, .uuid = "GPU-1"});
    insert_in_time(events, {at(from), "node", UnwatchedListed{{"GPU-1", {process}, holders}}});
  };
}

/// CMD's threads lose this share of the time between the two moments.
Edit loses(double share, double from = 0, double to = ever) {
  return [=](Events& events) {
    const double end = Seconds{find<CommandEnded>(events)->time - at(0)}.count();
    for (int second = 1; second < end; ++second) insert_in_time(events, {at(second), "node", HostSampled{}});
    for (Event& event : events) {
      if (auto* const host = std::get_if<HostSampled>(&event.body))
        host->lost_to_others =
            share * (std::clamp<Seconds>(event.time - at(0), Seconds{from}, Seconds{to}) - Seconds{from});
    }
  };
}

Change busy_at(double share) { return between(0, ever, reads(&Sample::busy, Ratio{share})); }

// clang-format off

TEST(Verdict, NeedsTheCommandOnAWatchedGpu) {
  const char* const strayed = "inconclusive unwatched-gpu";
  const char* const only_strayed = "inconclusive unwatched-gpu gpu-unused";
  const GpuProcess child = process({1020, 102}, "worker", {{command, "bench"}, {supervisor, "gputare"}});
  GpuProcess window = child;
  window.compute = false;
  window.graphics = true;
  const Policy owns_python{.own = {{.name_glob = "python"}}};
  expect({
      {"it runs on the other one", only_strayed, {.change = idles, .edit = elsewhere(ours(), 1)}},
      {"a child runs on the other one too", strayed, {.edit = elsewhere(child, 1)}},
      {"that child is ignored", "clean", {.policy = {.ignore = {{.name_glob = "worker"}}}, .edit = elsewhere(child, 1)}},
      {"that child only draws", "clean", {.edit = elsewhere(window, 1)}},
      {"a neighbour has the other one", "clean gpu-unused", {.change = idles, .edit = elsewhere(stranger(), 1)}},
      {"--own names the server on the other one", only_strayed, {.policy = owns_python, .change = idles, .edit = elsewhere(stranger(), -0.002)}},
      {"a neighbour has the name that --own gives", "clean", {.policy = owns_python, .edit = elsewhere(stranger(), 1)}},
      {"the server of that name is on both", strayed, {.policy = owns_python, .change = joins(stranger()), .edit = elsewhere(stranger(), 1)}},
      {"--own gives its PID", strayed, {.policy = {.own = {{.pid = 4100}}}, .edit = elsewhere(stranger(), 1)}},
  });
  const auto on_amd = [](const Change& change, const Edit& edit) {
    return judged(built::Run{.in_container = true, .change = change, .edit = edit}).verdict;
  };
  const Change listed_by_host_pid = between(0, 6, [](Look& l) { l.processes = {unresolved(9000)}; l.holders = 1; });
  EXPECT_EQ(on_amd(idles, elsewhere(unresolved(9000), 1, 1)), Verdict::inconclusive) << "when only a host PID tells";
  EXPECT_EQ(on_amd(idles, elsewhere(unresolved(9000), 1, 0)), Verdict::clean) << "when we hold no device open";
  EXPECT_EQ(on_amd(listed_by_host_pid, elsewhere(unresolved(9001), 1, 1)), Verdict::clean) << "when ours is accounted for";
  EXPECT_EQ(on_amd(listed_by_host_pid, elsewhere(unresolved(9000), 1, 1)), Verdict::inconclusive) << "when ours is on both";
}

TEST(Verdict, FindsATenantOfHalfASecondWheneverItComes) {
  const Edit on_grace = [](Events& e) { first<Hello>(e).gpus[0].shares_host_memory = true; };
  for (int step = 1; step < 110; ++step) {
    const Change tenant = between(step * 0.05, step * 0.05 + 0.5, holds_unlisted(mebibytes(300)));
    for (const built::Run& run : {built::Run{.change = tenant}, {.in_container = true, .change = tenant}, {.change = tenant, .edit = on_grace}})
      EXPECT_EQ(gist(judged(run)), "inconclusive unknown-process") << "from " << step * 0.05 << " s";
  }
}

TEST(Verdict, TellsATenantFromMemoryThatWasOurs) {
  const Edit on_grace = [](Events& e) { first<Hello>(e).gpus[0].shares_host_memory = true; };
  const Change leaves = between(2, ever, both(idles, holds_unlisted(gibibytes(1))));
  const Change hands_over = between(2, 6, [](Look& l) { l.processes = {process({1020, 102}, "next", {{supervisor}})}; });
  const auto drains = [](double from, double gib) { return [=](Look& l) { l.unlisted += gibibytes(std::max(0.0, gib - 2 * std::max(0.0, l.time - from))); }; };
  expect({
      {"ours drains slowly", "clean", {.change = both(hands_over, between(2, ever, drains(2.4, 1)))}},
      {"a tenant comes once ours has drained", "inconclusive unknown-process", {.change = both(both(hands_over, between(2, ever, drains(2, 1))), between(3.5, 4.1, holds_unlisted(mebibytes(300))))}},
      {"a tenant comes once a predecessor's has drained", "inconclusive unknown-process", {.change = both(drains(0, 0.9), between(3.5, 4.1, holds_unlisted(mebibytes(300))))}},
      {"a tenant comes just as a larger child of ours ends", "inconclusive unknown-process", {.change = both(hands_over, between(2, 3.8, holds_unlisted(mebibytes(700))))}},
      {"that child's context is freed last", "clean", {.change = both(hands_over, between(2, 2.8, holds_unlisted(mebibytes(500))))}},
      {"all of its memory stays for a while", "clean", {.change = both(hands_over, between(2, 4.5, holds_unlisted(gibibytes(1))))}},
      {"Grace keeps our pages", "clean", {.seconds = 12, .change = leaves, .edit = on_grace}},
      {"Grace had kept others' pages", "clean", {.change = holds_unlisted(gibibytes(40)), .edit = on_grace}},
      {"another GPU does not give them back", "inconclusive unknown-process", {.seconds = 12, .change = leaves}},
      {"our process is listed late", "clean", {.change = between(0, 1.2, both(idles, holds_unlisted(gibibytes(1))))}},
      {"no gate saw what stays", "inconclusive unknown-process", {.no_wait = true, .change = holds_unlisted(gibibytes(40))}},
      {"no gate saw what drains", "clean unknown-process", {.no_wait = true, .change = drains(0, 4)}},
      {"there is no list", "clean unsupported", {.change = both(between(2, 4, holds_unlisted(gibibytes(7))), [](Look& l) { l.list_failure = Missing::not_supported; })}},
  });
}

TEST(Verdict, LetsAProcessAllocateAndFreeWhileItIsListed) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random{seed};
    std::bernoulli_distribution is_allocated{0.5 + 0.005 * seed};
    const Change churns = between(0, 60, [&](Look& l) {
      const Bytes used = gibibytes(is_allocated(random) ? 5 : 1), listed = gibibytes(is_allocated(random) ? 5 : 1);
      l.sample.memory_used = used;
      l.processes[0].memory = listed;
      l.unlisted = used - listed;
    });
    EXPECT_EQ(judged(built::Run{.seconds = 60, .change = churns}).verdict, Verdict::clean) << "with seed " << seed;
  }
}

TEST(Verdict, NeedsTheCpuWhereTheGpuWaitsForIt) {
  const char* const starved = "contaminated host-starved";
  const Change ramps = both(between(0, 1, busy_at(0.3)), between(5.2, 6, busy_at(0.4)));
  expect({
      {"a launch-bound benchmark loses two thirds", starved, {.change = busy_at(0.6), .edit = loses(0.65)}},
      {"it loses an eighth", starved, {.change = busy_at(0.6), .edit = loses(0.125)}},
      {"it loses a twelfth", "clean", {.change = busy_at(0.6), .edit = loses(0.08)}},
      {"it is short", starved, {.seconds = 1.5, .change = busy_at(0.6), .edit = loses(0.65)}},
      {"it is long, and loses most of a fifth", starved, {.seconds = 300, .change = busy_at(0.6), .edit = loses(0.6, 100, 160)}},
      {"the GPU is fully busy", "clean", {.edit = loses(0.65)}},
      {"its utilization lags at both ends", "clean", {.change = ramps, .edit = loses(0.65)}},
      {"the loss comes before the work", "clean", {.change = both(busy_at(0.6), between(0, 3, busy_at(0))), .edit = loses(0.65, 0, 3)}},
      {"the GPU is not used", "clean gpu-unused", {.change = idles, .edit = loses(0.65)}},
      {"the kernel does not tell", "clean", {.change = busy_at(0.6)}},
  });
}

TEST(Verdict, NeverPassesOverAStall) {
  const char* const gap = "inconclusive telemetry-gap";
  const char* const noted = "clean telemetry-gap";
  const Change stalls = between(3, 23, is_silent);
  const Change rests = between(2, 23.1, busy_at(0));
  const Change list_hangs = between(2.5, 2.6, reads(&Sample::driver_time, Seconds{20}));
  expect({
      {"1 s of 60", gap, {.seconds = 60, .change = between(2, 2.9, is_silent)}},
      {"1 s of 200", noted, {.seconds = 200, .change = between(2, 2.9, is_silent)}},
      {"three such", gap, {.seconds = 200, .change = [](Look& l) { l.silent = l.in(2, 3) || l.in(50, 51) || l.in(90, 91); }}},
      {"1 s of 200, of which it works 20", gap, {.seconds = 200, .change = both(between(2, 3, is_silent), between(20, ever, busy_at(0)))}},
      {"0.7 s of 60", "clean", {.seconds = 60, .change = between(2, 2.6, is_silent)}},
      {"the list fails for 1 s of 60", gap, {.seconds = 60, .change = between(2, 3, [](Look& l) { l.list_failure = Missing::failed; })}},
      {"a pace of 30 s is kept", "clean", {.seconds = 600, .interval = 30}},
      {"a pace of 1 s skips a row of 60", gap, {.seconds = 60, .interval = 1, .change = between(7, 8, is_silent)}},
      {"it rests on both sides", noted, {.seconds = 25, .change = both(rests, stalls)}},
      {"a list hangs while it rests", noted, {.seconds = 25, .change = both(both(rests, list_hangs), between(2.6, 22.5, is_silent))}},
      {"it works afterwards", gap, {.seconds = 25, .change = both(between(2, 3, busy_at(0)), stalls)}},
      {"a process has come", gap, {.seconds = 25, .change = both(both(rests, stalls), between(0, 10, idles))}},
      {"the energy counter shows work", gap, {.seconds = 25, .change = both(both(rests, stalls), between(2, 23.1, reads(&Sample::power, Watts{120})))}},
      {"the power-cap counter has moved", gap, {.seconds = 25, .change = both(both(rests, stalls), between(10, ever, reads(&Sample::power_capped_time, Seconds{7004})))}},
      {"it always does", noted, {.seconds = 25, .change = both(both(rests, stalls), [](Look& l) { l.sample.power_capped_time = Seconds{10 + l.time * 0.4}; })}},
  });
}

// clang-format on

}  // namespace
}  // namespace gputare::built
