"""`host-starved` with real processes. bench/starvation.py has the cases that need a quiet host."""

import os
from pathlib import Path

import pytest
from harness import eventually, in_container, read_until
from trial import judged, start

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(
        not Path("/proc/self/schedstat").exists(),
        reason="this kernel does not say how long a thread has waited",
    ),
]

ONE_CPU = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
# In a subshell, it ends with the shell that started it.
SPIN = "while kill -0 $$ 2>&-; do :; done"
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


@pytest.mark.parametrize("way", ["start", "--own", "srun"])
def test_threads_that_do_not_descend_from_a_command_count_too(sim, slurm, way):
    work = "gputare-sim work --seconds 2.5 --busy 60%"
    bench = f"{' '.join(ONE_CPU)} sh -c '({SPIN}) & {work}; kill $!'"
    host = slurm(nodes=1).allocate() if way == "srun" else sim("h100")
    (host.folder / "config.toml").write_text(WATCHFUL)
    flags = "--config config.toml --json"
    if way == "--own":
        server = host.spawn(*ONE_CPU, "sh", "-c", f"({SPIN}) & exec gputare-sim work --hold --busy 60%")
        read_until(server.stdout, "work: holding")
    script = {
        "start": f"gputare start {flags} >&2; {bench} >&2; gputare stop --json",
        "--own": f"gputare run {flags} --own name:gputare-sim -- sleep 2.5",
        "srun": f"gputare run {flags} --slurm -- srun -n1 {bench}",
    }[way]
    for _ in range(2):
        host.spawn(*ONE_CPU, "sh", "-c", SPIN)
    done = host.call("bash", "-c", script)
    assert done.code == 90 and "host-starved" in done.out + done.err, done.err
