#!/usr/bin/env python3
"""What `gputare run` costs while it watches 8 GPUs at 10 Hz, beside gpustat and rocm-smi at 1 Hz.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from footprint import HEADING, Footprint, Meter, gpustat_loop, with_helpers
from speed import (
    Environment,
    command_line,
    enter_mount_namespace,
    files_scenario,
    mount_idle_tree,
    rocm_smi,
    simulated_node,
)

MOST_CORES = 0.01
MOST_MEBIBYTES = 16
SAMPLES_A_SECOND = 80


@contextmanager
def watching(node: Environment, scratch: Path) -> Iterator[list[int]]:
    """The PIDs of a run's own processes, while its command loads every GPU."""
    summary = scratch / "summary.json"
    flags = [f"--record={scratch / 'record.jsonl'}", f"--summary={summary}"]
    command = ["gputare", "run", *flags, "--", "gputare-sim", "work", "--gpus", "all", "--hold"]
    with subprocess.Popen(
        command, env=node, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as supervisor:
        assert supervisor.stdout is not None
        supervisor.stdout.readline()
        time.sleep(1)
        yield with_helpers(supervisor.pid)
        said = supervisor.communicate()[1]
    # A watcher that skips its samples would be cheap too.
    result = json.loads(summary.read_text())
    samples = sum(gpu["sample_count"] for gpu in result["gpus"])
    if result["verdict"] != "clean" or samples < 0.95 * SAMPLES_A_SECOND * result["duration_seconds"]:
        sys.exit(f"the run was not clean, or took only {samples} samples:\n{said}")


def share_in_driver(record: Path) -> float:
    """By the median sample, which reads no process list, so it errs against gputare."""
    events = map(json.loads, record.read_text().splitlines())
    seconds: list[float] = [event["driver_seconds"] for event in events if event["event"] == "sample"]
    return SAMPLES_A_SECOND * statistics.median(seconds)


def rocm_smi_loop(peers: Path, env: Environment, seconds: int) -> Footprint:
    command = rocm_smi(peers, env, "--showmemuse", "--showuse", "--showclocks", "--showpower", "--showtemp")
    start, cpu, kibibytes = time.perf_counter(), 0.0, 0
    for second in range(1, seconds + 1):
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as once:
            _, _, usage = os.wait4(once.pid, 0)
        cpu, kibibytes = cpu + usage.ru_utime + usage.ru_stime, max(kibibytes, usage.ru_maxrss)
        time.sleep(max(0, start + second - time.perf_counter()))
    return Footprint(cpu / seconds, kibibytes / 1024, kibibytes / 1024)


def measure(env: Environment, peers: Path, seconds: int, scratch: Path) -> bool:
    with (
        simulated_node("8xh100", env) as node,
        watching(node, scratch) as pids,
        gpustat_loop(peers, node, 1) as peer,
    ):
        meters = Meter(pids), Meter([peer])
        time.sleep(seconds)
        whole, gpustat = (meter.read() for meter in meters)
    nvidia = replace(whole, cores=whole.cores - share_in_driver(scratch / "record.jsonl"))
    with simulated_node(files_scenario(scratch), env) as node, watching(node, scratch) as pids:
        mount_idle_tree(scratch, env)
        meter = Meter(pids)
        theirs = rocm_smi_loop(peers, env, seconds)
        amd = meter.read()

    print(f"| Watching 8 busy GPUs for {seconds} s {HEADING}")
    print(
        nvidia.row("`gputare run` at 10 Hz, 8xh100"),
        whole.row("the same, with its time in the simulated NVML"),
        gpustat.row("`gpustat --interval 1`"),
        sep="\n",
    )
    print(amd.row("`gputare run` at 10 Hz, 8xmi300x"), theirs.row("`rocm-smi` once a second"), sep="\n")
    print(f"\nTargets: {MOST_CORES:.0%} of a core and {MOST_MEBIBYTES} MiB resident.")
    return all(ours.cores <= MOST_CORES and ours.mebibytes <= MOST_MEBIBYTES for ours in (nvidia, amd))


def main() -> None:
    env, peers, seconds = command_line(__doc__, "--seconds", 15, "how long each vendor is watched")
    enter_mount_namespace()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(env, peers, seconds, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
