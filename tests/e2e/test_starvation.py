"""`host-starved` with real processes. bench/starvation.py has the cases that need a quiet host."""

import os
from pathlib import Path

import pytest
from harness import eventually, in_container, read_until
from trial import judged, start

pytestmark = pytest.mark.skipif(
    not Path("/proc/self/schedstat").exists(), reason="this kernel does not say how long a thread has waited"
)

ONE_CPU = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
SPIN = "while :; do :; done"
WATCHFUL = "[thresholds]\nlate_sample_seconds = 60\n"


def beside_hogs(node, script, busy, **options):
    hogs = [node.spawn(*ONE_CPU, "sh", "-c", SPIN) for _ in range(2)]
    script = f"({script}) & gputare-sim work --hold --busy {busy}; kill $!"
    running = start(node, config=WATCHFUL, cmd=[*ONE_CPU, "sh", "-c", script], **options)
    read_until(running.process.stdout, "work: holding")
    before = len(running.events("host"))
    eventually(lambda: len(running.events("host")) >= before + 2, "two more samples of the host")
    run = judged(node, running)
    for hog in hogs:
        hog.kill()
    return run


@pytest.mark.parametrize("contained", [False, True], ids=["host", "container"])
def test_a_launch_bound_benchmark_beside_hogs_is_contaminated(sim, contained):
    run = beside_hogs(sim("h100"), SPIN, "60%", under=in_container() if contained else ())
    [finding] = run.findings("host-starved")
    assert run.code == 90 and "60% busy" in finding["message"] and "other processes" in finding["message"]


def test_a_benchmark_that_sleeps_is_not_starved(sim):
    assert beside_hogs(sim("h100"), "exec sleep 600", "60%").verdict == "clean"
