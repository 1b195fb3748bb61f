#!/usr/bin/env python3
"""How much `gputare run` slows a loop that keeps every core busy.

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

    The same processes serve every measurement. Two new processes can differ in speed by more than gputare
    costs, and a core that has been idle need not come back at the speed that it had.
    """

    def __init__(self) -> None:
        context = multiprocessing.get_context("fork")
        self.cores = sorted(os.sched_getaffinity(0))
        self._windows_asked = context.RawValue("i", 0)
        self._results: multiprocessing.SimpleQueue[tuple[float, float]] = context.SimpleQueue()
        for core in self.cores:
            context.Process(target=self._spin, args=(core, os.getpid()), daemon=True).start()

    def _spin(self, core: int, parent: int) -> None:
        os.sched_setaffinity(0, {core})
        windows = 0
        while os.getppid() == parent:
            sum(range(2000))
            if windows < self._windows_asked.value:
                windows += 1
                self._results.put(time_one_window())

    def measure(self) -> list[float]:
        """The means over the cores of the two figures of `time_one_window`."""
        self._windows_asked.value += 1
        results = [self._results.get() for _ in self.cores]
        return [statistics.mean(figure) for figure in zip(*results, strict=True)]


def time_one_window() -> tuple[float, float]:
    """The turns that the loop makes in a second, and the share of that time for which it has a core."""
    turns, start, cpu = 0, time.perf_counter(), time.process_time()
    while (seconds := time.perf_counter() - start) < WINDOW_SECONDS:
        sum(range(2000))
        turns += 1
    return turns / seconds, (time.process_time() - cpu) / seconds


def measure_beside(wrapper: Sequence[str], loops: Loops, node: Environment) -> list[float]:
    """Times the loops while a command holds every GPU under `wrapper`."""
    command = [*wrapper, "gputare-sim", "work", "--gpus", "all", "--hold"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=node, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as work:
        assert work.stdout is not None
        work.stdout.readline()  # It says that it holds the GPUs.
        time.sleep(SETTLING_SECONDS)
        figures = loops.measure()
        _, said = work.communicate()
    if work.returncode != 0:
        sys.exit(f"{' '.join(command)} exited {work.returncode}:\n{said}")
    return figures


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
            figures = {kind: measure_beside(wrappers[kind], loops, node) for kind in order}
            watched, control = (
                [bare / other - 1 for bare, other in zip(figures["bare"], figures[kind], strict=True)]
                for kind in ("watched", "control")
            )
            losses.append([*watched, watched[1] - share_in_driver(record) / cores, *control])
    work, running, own, control_work, control_running = map(median_with_interval, zip(*losses, strict=True))

    print(f"| Slowdown beside a bare run: {rounds} rounds, {cores} cores | Median | 95% interval |")
    print("|---|--:|--:|")
    rows = {
        "under gputare, by work done": work,
        "under gputare, by time on a core": running,
        "the same, less the simulated NVML": own,
        "a second bare run, by work done": control_work,
        "a second bare run, by time on a core": control_running,
    }
    for what, (median, low, high) in rows.items():
        print(f"| {what} | {median:.2%} | {low:.2%} to {high:.2%} |")
    print(f"\nTarget: under {MOST_SLOWDOWN:.1%}.")
    return own[2] < MOST_SLOWDOWN and work[1] < MOST_SLOWDOWN


def main() -> None:
    env, _, rounds = command_line(
        __doc__, "--rounds", 54, "of one watched and two bare runs", needs_peers=False, least=6
    )
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(env, rounds, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
