#!/usr/bin/env python3
"""How much `gputare run` slows a command that keeps every core busy.

Prints Markdown, and exits 1 if the target is missed. docs/evidence/performance.md gives the method.
"""

import json
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from speed import Environment, call, command_line, simulated_node
from watching import share_in_driver

MOST_SLOWDOWN = 0.005

# One process on each core. Each says how many rounds it made in a second, and what share of that time it ran.
SPIN = """
import json, os, sys, time
begin = time.perf_counter() + 0.1
for core in os.sched_getaffinity(0):
    if os.fork() == 0:
        os.sched_setaffinity(0, {core})
        while time.perf_counter() < begin: pass
        rounds, start, cpu = 0, time.perf_counter(), time.process_time()
        while (now := time.perf_counter()) < begin + 0.5: rounds += sum(range(2000)) > 0
        result = [rounds / (now - start), (time.process_time() - cpu) / (now - start)]
        os.write(2, f"spun {json.dumps(result)}\\n".encode())
        os._exit(0)
for _ in os.sched_getaffinity(0): os.wait()
"""


def spin(wrapper: Sequence[str], node: Environment) -> list[float]:
    """The mean of each figure over the cores."""
    script = '{ "$0" -c "$1" | gputare-sim work --gpus all --hold; } 2>&1'
    lines = call([*wrapper, "sh", "-c", script, sys.executable, SPIN], node).splitlines()
    cores = [json.loads(line.removeprefix("spun ")) for line in lines if line.startswith("spun ")]
    return [statistics.mean(figure) for figure in zip(*cores, strict=True)]


def median_with_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The sign test's interval of at least 95%, which a few disturbed pairs cannot stretch."""
    ordered, count = sorted(values), len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def measure(env: Environment, pairs: int, scratch: Path) -> bool:
    record = scratch / "record.jsonl"
    wrapper = ["gputare", "run", f"--record={record}", "--"]
    cores = len(os.sched_getaffinity(0))
    losses = []
    with simulated_node("8xh100", env) as node:
        for pair in range(pairs):
            order = (True, False) if pair % 2 else (False, True)
            figures = {watched: spin(wrapper if watched else [], node) for watched in order}
            loss = [bare / ours - 1 for bare, ours in zip(figures[False], figures[True], strict=True)]
            losses.append([*loss, loss[1] - share_in_driver(record) / cores])
    work, running, own = map(median_with_interval, zip(*losses, strict=True))

    print(
        f"| Slowdown beside a bare run: {pairs} pairs, {cores} cores | Median | 95% interval |\n|---|--:|--:|"
    )
    rows = {"by work done": work, "by time on a core": running, "the same, less the simulated NVML": own}
    for what, (median, low, high) in rows.items():
        print(f"| {what} | {median:.2%} | {low:.2%} to {high:.2%} |")
    print(f"\nTarget: under {MOST_SLOWDOWN:.1%}.")
    return own[2] < MOST_SLOWDOWN and work[1] < MOST_SLOWDOWN


def main() -> None:
    env, _, pairs = command_line(
        __doc__, "--pairs", 100, "of a watched and a bare run", needs_peers=False, least=6
    )
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(env, pairs, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
