#!/usr/bin/env python3
"""How much of its time on a core a busy loop loses to `gputare run`.

Prints Markdown, and exits 1 if the target is missed. docs/evidence/performance.md gives the method.
"""

import itertools
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from speed import Environment, command_line, simulated_node
from watching import share_in_driver

MOST_SLOWDOWN = 0.005
# gputare reads the process lists twice a second, so each window has one such reading.
WINDOW_SECONDS = 0.5
# A command's start is over by then.
SETTLING_SECONDS = 0.1


class Loops:
    """One process on each core, which never rests and which times itself when asked.

    The same processes serve every measurement. So neither the start of a process nor the waking of a core is
    part of the result.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self.cores = sorted(os.sched_getaffinity(0))
        self._windows_asked = context.RawValue("i", 0)
        self._results: multiprocessing.SimpleQueue[float] = context.SimpleQueue()
        for core in self.cores:
            context.Process(target=self._spin, args=(core, os.getpid()), daemon=True).start()

    def _spin(self, core: int, parent: int) -> None:
        os.sched_setaffinity(0, {core})
        windows = 0
        while os.getppid() == parent:
            sum(range(2000))
            if windows < self._windows_asked.value:
                windows += 1
                self._results.put(share_of_a_core())

    def measure(self) -> float:
        """The mean of `share_of_a_core` over the cores."""
        self._windows_asked.value += 1
        return statistics.mean(self._results.get() for _ in self.cores)


def share_of_a_core() -> float:
    """For how much of one window the loop has its core.

    The work that it gets done is no measure. In a virtual machine, that moves by several percent between two
    bare runs.
    """
    start, cpu = time.perf_counter(), time.process_time()
    while (seconds := time.perf_counter() - start) < WINDOW_SECONDS:
        sum(range(2000))
    return (time.process_time() - cpu) / seconds


def measure_beside(wrapper: Sequence[str], loops: Loops, node: Environment) -> float:
    """Times the loops while a command holds every GPU under `wrapper`."""
    command = [*wrapper, "gputare-sim", "work", "--gpus", "all", "--hold"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=node, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as work:
        assert work.stdout is not None
        work.stdout.readline()  # It says that it holds the GPUs.
        time.sleep(SETTLING_SECONDS)
        share = loops.measure()
        _, said = work.communicate()
    if work.returncode != 0:
        sys.exit(f"{' '.join(command)} exited {work.returncode}:\n{said}")
    return share


def median_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The sign test's interval of at least 95%, which a few disturbed pairs cannot stretch."""
    ordered, count = sorted(values), len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def measure(env: Environment, rounds: int, scratch: Path) -> bool:
    record = scratch / "record.jsonl"
    under_gputare = ["gputare", "run", f"--record={record}", "--"]
    wrappers: dict[str, list[str]] = {"bare": [], "control": [], "watched": under_gputare}
    loops = Loops()
    cores = len(loops.cores)
    losses = []
    with simulated_node("8xh100", env) as node:
        for order in itertools.islice(itertools.cycle(itertools.permutations(wrappers)), rounds):
            shares = {kind: measure_beside(wrappers[kind], loops, node) for kind in order}
            watched, control = (shares["bare"] / shares[kind] - 1 for kind in ("watched", "control"))
            losses.append([watched, watched - share_in_driver(record) / cores, control])
    whole, own, noise = map(median_with_interval, zip(*losses, strict=True))

    print(f"| Slowdown beside a bare run: {rounds} rounds, {cores} cores | Median | 95% interval |")
    print("|---|--:|--:|")
    rows = {"under gputare": whole, "the same, less the simulated NVML": own, "a second bare run": noise}
    for what, (median, low, high) in rows.items():
        print(f"| {what} | {median:.2%} | {low:.2%} to {high:.2%} |")
    print(f"\nTarget: under {MOST_SLOWDOWN:.1%}.")
    return own[2] < MOST_SLOWDOWN


def main() -> None:
    env, _, rounds = command_line(
        __doc__, "--rounds", 54, "of one watched and two bare runs", needs_peers=False, least=6
    )
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(env, rounds, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
