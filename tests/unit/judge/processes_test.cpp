#include "changes.hpp"
#include "judge/ownership/ownership.hpp"

namespace gputare::built {
namespace {

// clang-format off

GpuProcess larger(int pid) { GpuProcess listed = unresolved(pid); listed.memory = gibibytes(2); return listed; }

TEST(Owner, FollowsDescentThenPatternsThenType) {
  const RunIdentity run{"run-1", supervisor, command};
  const Policy policy{.own = {{.name_glob = "vllm*"}, {.name_glob = "text-generation-launcher"}}, .ignore = {{.pid = 77}}};
  const auto with = [](GpuProcess process, auto change) { change(process); return process; };
  const struct { const char* when; GpuProcess process; Owner want; } rows[] = {
      {"it is CMD", ours(), Owner::ours},
      {"it is an orphan that the lead adopted", process({1020, 150}, "w", {{supervisor}}), Owner::ours},
      {"it was the lead's child before CMD", process({1020, 150}, "w", {{{1005, 99}}, {supervisor}}), Owner::foreign},
      {"the lead's PID was another's", process({1020, 150}, "w", {{{3, supervisor.pid}}}), Owner::foreign},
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

TEST(Verdict, NamesForeignProcessesOfTheRunAlone) {
  const auto born_later = process({command.start_ticks + 700, 4100}, "python");
  expect({
      {"one comes and goes", "contaminated foreign-process", {.change = between(2, 2.5, joins(stranger()))}},
      {"one is there before a short run", "contaminated foreign-process gpu-unused", {.seconds = 0.002, .change = between(-1, 0, joins(stranger()))}},
      {"one shows in a prompt closing look", "contaminated foreign-process", {.change = between(5.9, ever, joins(stranger()))}},
      {"one shows in a late closing look", "inconclusive unknown-process", {.closing_delay = 2, .change = between(5.9, ever, joins(stranger()))}},
      {"one was born after the end", "clean", {.closing_delay = 2, .change = between(5.9, ever, joins(born_later))}},
      {"it is ignored", "clean", {.policy = {.ignore = {{.name_glob = "py*"}}}, .change = joins(stranger())}},
      {"the rule is a note", "clean foreign-process", {.policy = {.effects = {{RuleId::foreign_process, Effect::note}}}, .change = joins(stranger())}},
      {"the rule is off", "clean", {.policy = {.effects = {{RuleId::foreign_process, Effect::off}}}, .change = joins(stranger())}},
  });
  const Finding finding = judged({.change = between(2, 3.1, joins(stranger()))}).findings.at(0);
  EXPECT_EQ(finding.message, "pid 4100 (python, user ana, 1024 MiB) used the GPU");
  EXPECT_NEAR(finding.start.count(), 1.5, 1e-6);
  EXPECT_NEAR(finding.end.count(), 3.5, 1e-6);
}

TEST(Verdict, PresumesHostPidsOursUpToTheDeviceHolders) {
  const Change hidden = [](Look& l) { l.processes.assign(l.running ? 1 : 0, unresolved(9000 + l.gpu)); l.holders = l.running ? 1 : 0; };
  const Change children = [](Look& l) { l.processes.assign(l.running ? 1 : 0, unresolved(9000 + static_cast<int>(l.time * 10))); l.holders = l.running ? 1 : 0; };
  const Change two_holders = [](Look& l) { l.holders = l.running ? 2 : 0; };
  const Change ranks = [](Look& l) { l.processes = {unresolved(9600), unresolved(9601)}; l.holders = 2; };
  const Change succeeded = [](Look& l) { if (l.running) l.processes = {unresolved(9500)}; };
  expect({
      {"one holder explains one PID", "clean presumed-ours", {.change = hidden}},
      {"one holder cannot explain two", "inconclusive unknown-process presumed-ours", {.change = both(hidden, between(2, 4, joins(unresolved(9500))))}},
      {"the next process overlaps the last one's teardown", "clean presumed-ours", {.change = both(both(hidden, between(2, 3.5, joins(unresolved(9500)))), between(3.5, ever, succeeded))}},
      {"two AMD ranks leave no holder for a third PID", "inconclusive unknown-process presumed-ours", {.gpus = 2, .vendor = Vendor::amd, .change = both(both(hidden, two_holders), on_gpu(1, between(2, 4, joins(unresolved(9500)))))}},
      {"two ranks follow one process on both GPUs", "clean presumed-ours", {.gpus = 2, .vendor = Vendor::amd, .change = both(hidden, between(2, 6, ranks))}},
      {"they take over one GPU, and leave the other", "clean presumed-ours", {.gpus = 2, .vendor = Vendor::amd, .change = both(both(hidden, between(2, 6, ranks)), on_gpu(1, between(2, 6, idles)))}},
      {"one of the two is an intruder, since the other GPU keeps its rank", "inconclusive unknown-process presumed-ours", {.gpus = 2, .vendor = Vendor::amd, .change = both(both(hidden, two_holders), on_gpu(0, between(2, 6, ranks)))}},
      {"a PID outstays our children", "inconclusive unknown-process presumed-ours", {.change = both(children, between(2, 3, joins(larger(8000))))}},
      {"the first list has a dead child too, and the next a dead one", "clean presumed-ours", {.change = both(both(children, between(0, 0.6, joins(unresolved(8000)))), between(1, 1.1, joins(unresolved(9005))))}},
      {"our children come and go", "clean presumed-ours", {.change = children}},
      {"the PID was there before CMD", "inconclusive unknown-process", {.change = both(joins(unresolved(9500)), two_holders)}},
      {"a PID is seen once", "clean presumed-ours", {.change = between(2, 2.1, joins(unresolved(9500, Lookup::exited)))}},
      {"a PID stays hidden", "inconclusive unknown-process", {.change = between(2, 3, joins(unresolved(9500, Lookup::hidden)))}},
  });
}

TEST(Verdict, TellsADeadChildFromAnIntruder) {
  const auto queued = [](int pid, bool has_queue) { GpuProcess listed = unresolved(pid); listed.has_queue = has_queue; return listed; };
  const auto alone = [](const GpuProcess& listed) { return Change{[=](Look& l) { l.processes.assign(l.running ? 1 : 0, listed); l.holders = l.running ? 1 : 0; }}; };
  // Each list has a new child, and its predecessor, which is dead.
  const Change children = between(0, 6, [=](Look& l) {
    const int pid = 9000 + static_cast<int>(std::lround(l.time * 2));
    l.processes = {queued(pid - 1, false), queued(pid, true)};
    l.holders = 1;
  });
  const Change old_children = between(0, 6, [](Look& l) { l.processes = {unresolved(9000 + static_cast<int>(l.time))}; l.holders = 1; });
  const Change lists_the_dead = between(5, ever, [](Look& l) { l.ended_holders = 0; });
  const Change stays_two_lists = between(2, 3, joins(larger(8000)));
  const char* const clean = "clean presumed-ours";
  const char* const unknown = "inconclusive unknown-process presumed-ours";
  expect({
      {"the dead have no queue", clean, {.vendor = Vendor::amd, .change = children}},
      {"one was dead at first sight", clean, {.vendor = Vendor::amd, .change = both(children, between(2, 4, joins(queued(8000, false))))}},
      {"it has a queue", unknown, {.vendor = Vendor::amd, .change = both(children, between(2, 3, joins(queued(8000, true))))}},
      {"it came with the first child", unknown, {.vendor = Vendor::amd, .change = both(children, between(0, 1.1, joins(queued(9900, true))))}},
      {"it took the place of a child that was not listed yet", unknown, {.vendor = Vendor::amd, .change = both(both(children, between(2, 2.1, [](Look& l) { l.processes.clear(); })), between(2, 3.1, joins(queued(8000, true))))}},
      {"it holds memory for longer than a teardown", unknown, {.vendor = Vendor::amd, .change = both(children, between(1, 5, joins(queued(8000, false))))}},
      {"ours only ever holds memory", clean, {.vendor = Vendor::amd, .change = alone(queued(9000, false))}},
      {"such a one took our place before we needed it", unknown, {.vendor = Vendor::amd, .change = both(alone(queued(8000, false)), between(1, 6, joins(queued(9000, true))))}},
      {"no queue tells, and the driver is later seen to list the dead", clean, {.change = both(both(old_children, stays_two_lists), lists_the_dead)}},
      {"it never is", unknown, {.change = both(old_children, stays_two_lists)}},
      {"it never is, but the PID is just like the child that it came with", clean, {.change = both(old_children, between(2, 3, joins(unresolved(8000))))}},
      {"but it outlasts a later child", unknown, {.change = both(between(0, 6, [](Look& l) { l.processes = {unresolved(9000 + static_cast<int>(std::lround(l.time * 2)))}; l.holders = 1; }), between(2, 4, joins(unresolved(8000))))}},
      {"the first child was dead at first sight, and alone", clean, {.change = both(both(old_children, between(0, 1, [](Look& l) { l.processes.clear(); l.holders = 0; })), between(0.5, 1.1, joins(unresolved(8000))))}},
      {"that PID is unlike the children", unknown, {.change = both(both(old_children, between(0, 1, [](Look& l) { l.processes.clear(); l.holders = 0; })), between(0.5, 1.1, joins(larger(8000))))}},
      {"it came with our first process, at once", unknown, {.change = both(both(alone(unresolved(9000)), between(0, 2, joins(larger(9900)))), lists_the_dead), .edit = [](Events& e) {
         find<CommandStarted>(e)->time = at(0.4);
         std::erase_if(e, [](const Event& event) { return event.time > at(0) && event.time < at(0.4); });
       }}},
      {"a neighbour outlasts our holders", clean, {.vendor = Vendor::amd, .change = both(alone(queued(9000, true)), between(4, 6, [](Look& l) { l.holders = 0; }))}},
      {"it is just like our only process", unknown, {.change = both(alone(unresolved(9000)), between(0, 2, joins(unresolved(8000))))}},
      {"it is, but no child came with that PID", unknown, {.change = both(both(alone(unresolved(9000)), stays_two_lists), lists_the_dead)}},
  });
}

TEST(Verdict, TakesManagedMemoryOffTheLedger) {
  const Change managed = between(0, 6, [](Look& l) { l.unlisted = gibibytes(4); l.managed = gibibytes(4); });
  const Change tenant = between(2, 5.6, [](Look& l) { l.unlisted += gibibytes(1); });
  expect({
      {"it is all managed", "clean presumed-ours unsupported", {.in_container = true, .change = managed}},
      {"a tenant comes on top", "inconclusive unknown-process presumed-ours", {.in_container = true, .change = both(managed, tenant)}},
      {"the last child's is still being freed", "clean presumed-ours unsupported", {.in_container = true, .change = both(managed, between(3, 6, [](Look& l) { l.managed.reset(); }))}},
  });
}

TEST(Verdict, BalancesMemoryLikeALedger) {
  const Change children = between(0, 6, [](Look& l) { l.processes = {process({1020, 200 + static_cast<int>(l.time * 2)}, "w", {{supervisor}})}; });
  const Change hidden_tenant = between(2, 5.6, holds_unlisted(gibibytes(7)));
  expect({
      {"N4: it appears in a container", "inconclusive unknown-process", {.in_container = true, .change = hidden_tenant}},
      {"it appears on the host", "inconclusive unknown-process", {.change = hidden_tenant}},
      {"it lasts a fifth of a second", "clean unsupported", {.in_container = true, .change = between(2, 2.2, holds_unlisted(gibibytes(7)))}},
      {"it is within the threshold", "clean unsupported", {.in_container = true, .change = between(0, ever, holds_unlisted(mebibytes(128)))}},
      {"it keeps growing", "inconclusive unknown-process", {.in_container = true, .change = between(0, ever, [](Look& l) { l.unlisted = gibibytes(1 + l.time); })}},
      {"N9: the driver gives 0 bytes a process", "clean unsupported", {.in_container = true, .change = both(hidden_tenant, [](Look& l) { for (auto& p : l.processes) p.memory = Bytes{0}; })}},
      {"each child of ours leaves its memory for a while", "clean unsupported", {.in_container = true, .change = both(children, between(0.6, ever, holds_unlisted(gibibytes(1))))}},
      {"it is more than they held", "inconclusive unknown-process", {.in_container = true, .change = both(children, between(0.6, ever, holds_unlisted(gibibytes(20))))}},
      {"it stays level among children of another size", "inconclusive unknown-process", {.in_container = true, .change = both(children, between(1.95, 3.35, holds_unlisted(mebibytes(423))))}},
      {"the gate let it pass", "clean unsupported", {.in_container = true, .change = holds_unlisted(mebibytes(900))}},
      {"it came just after the gate", "inconclusive unknown-process", {.in_container = true, .change = holds_unlisted(gibibytes(7))}},
      {"no gate saw it", "inconclusive unknown-process", {.in_container = true, .no_wait = true, .change = holds_unlisted(gibibytes(7))}},
      {"no gate saw it, and it is little", "clean unsupported", {.in_container = true, .no_wait = true, .change = holds_unlisted(mebibytes(900))}},
  });
}

TEST(Verdict, GivesMemoryThatCameJustAheadToAProcessWithoutASize) {
  const auto memory_comes_at = [](double time, double with_the_process) -> Change {
    return [=](Look& l) {
      if (!l.running) return;
      l.processes.front().memory = Bytes{0};
      if (l.time < 2.2) l.idle();
      l.unlisted = gibibytes(l.in(time, 2.2) ? 8 : 0);
      l.sample.memory_used = gibibytes(l.time < 2.2 ? 0 : 8 + with_the_process) + l.unlisted;
    };
  };
  expect({
      {"one list saw it first", "clean unsupported", {.in_container = true, .change = memory_comes_at(1.6, 0)}},
      {"the process then grew", "clean unsupported", {.in_container = true, .change = memory_comes_at(1.6, 4)}},
      {"two lists saw it, and the process brought no more", "clean unsupported", {.in_container = true, .change = memory_comes_at(1.1, 0)}},
      {"two lists saw it, and the process brought its own", "inconclusive unknown-process", {.in_container = true, .change = memory_comes_at(1.1, 4)}},
  });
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
      {"it cannot be traced, and stays listed after it has ended", "inconclusive unknown-process unsupported display-active", {.in_container = true, .change = between(2, 4, [](Look& l) {
         GpuProcess game = unresolved(9000);
         game.compute = false; game.graphics = true; game.busy = Ratio{l.time < 3.1 ? 0.5 : 0};
         l.processes.push_back(game);
       })}},
{"it does so in one list", "clean display-active", {.change = between(2, 2.1, draws(0.33))}},
      {"it takes a tenth", "clean display-active", {.change = draws(0.1)}},
      {"it has the idle GPU to itself", "clean display-active", {.change = between(0, 3, both(idles, draws(0.33)))}},
  });
}

TEST(Verdict, FindsAHiddenProcessThatComesAmidADrain) {
  const auto drains_to = [](double mib) {
    return [=](Look& l) {
      const double draining = std::max(900 - 1000 * std::max(l.time - 0.2, 0.0), 0.0);
      l.unlisted = mebibytes(l.in(0.95, 4) ? mib : draining);
    };
  };
  EXPECT_NE(judged({.in_container = true, .change = drains_to(580)}).verdict, Verdict::clean);
  EXPECT_EQ(judged({.in_container = true, .change = drains_to(200)}).verdict, Verdict::clean);
}

TEST(Verdict, JudgesTheGpusThatCmdUsed) {
  const Change neighbour = on_gpu(1, both(idles, joins(stranger())));
  const Change blips = both(idles, on_gpu(0, between(0.1, 0.3, holds_unlisted(gibibytes(1)))));
  expect({
      {"a neighbour has another GPU", "clean", {.gpus = 2, .change = neighbour}},
      {"that GPU was named", "contaminated foreign-process", {.gpus = 2, .named = true, .change = neighbour}},
      {"CMD used none", "contaminated foreign-process gpu-unused", {.gpus = 2, .change = both(idles, neighbour)}},
      {"CMD was too brief to be listed", "clean", {.seconds = 0.4, .gpus = 2, .change = both(blips, neighbour)}},
      {"a hidden neighbour takes another GPU", "clean unsupported", {.gpus = 2, .in_container = true, .change = on_gpu(1, both(idles, between(1, ever, holds_unlisted(gibibytes(7)))))}},
      {"a host PID comes to another GPU when ours have all gone", "clean presumed-ours unsupported", {.gpus = 2, .in_container = true, .change = [](Look& l) {
         const bool listed = l.gpu == 0 ? l.in(0, 4) : l.time > 4.5;
         l.idle(); l.processes.assign(listed ? 1 : 0, unresolved(9000 + l.gpu)); l.holders = l.in(0, 4) ? 1 : 0;
       }}},
      {"another GPU's list fails", "inconclusive telemetry-gap", {.gpus = 2, .change = on_gpu(1, both(idles, [](Look& l) { l.list_failure = Missing::failed; }))}},
  });
}

// clang-format on

}  // namespace
}  // namespace gputare::built
