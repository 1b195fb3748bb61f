#!/usr/bin/env python3
"""What the Python package costs a benchmark, beside what it would otherwise do.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from speed import Row, command_line, simulated_node

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
import gputare  # noqa: E402

LONGEST_PHASE = 100e-6
LONGEST_ENTRY = 30e-3
PHASES = 1000
# A benchmark's phases do not follow each other at once, and gputare reads the GPUs at each mark.
TIME_IN_A_PHASE = 0.002


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def command(*words: str) -> Callable[[], object]:
    return lambda: subprocess.run(["gputare", *words], check=True, capture_output=True)


def entries(runs: int) -> list[Row]:
    rows = [Row("entering `watch`", []), Row("leaving it", []), Row("the command `gputare wait`", [])]
    for _ in range(runs):
        run = gputare.watch(fail_on="never", rule={"host-starved": "off"})
        rows[0].seconds.append(timed(run.__enter__))
        time.sleep(0.05)
        start = time.perf_counter()
        run.__exit__(None, None, None)
        rows[1].seconds.append(time.perf_counter() - start)
        rows[2].seconds.append(timed(command("wait")))
    return rows


def phase_cost(run: gputare.Run, name: str) -> float:
    start = time.perf_counter()
    with run.phase(name):
        inside = timed(lambda: time.sleep(TIME_IN_A_PHASE))
    return time.perf_counter() - start - inside


def verdict_cost(run: gputare.Run) -> float:
    with run.phase("judged") as phase:
        time.sleep(0.1)
    return timed(lambda: phase.verdict)


def phases(runs: int) -> list[Row]:
    with gputare.watch(rule={"host-starved": "off"}) as run:
        rows = [Row("a phase", [phase_cost(run, f"case {number}") for number in range(PHASES)])]
        twice = [timed(command("mark", "case")) + timed(command("mark", "--end")) for _ in range(runs)]
        rows.append(Row("the commands `gputare mark NAME` and `--end`", twice))
        rows.append(Row("a phase's verdict", [verdict_cost(run) for _ in range(runs)]))
    if run.summary is None or len(run.summary.phases) != PHASES + 2:
        sys.exit("the summary does not have every phase")
    return rows


def main() -> None:
    env, _, runs = command_line(__doc__, "--runs", 50, "of each measurement", needs_peers=False)
    with tempfile.TemporaryDirectory() as scratch, simulated_node("8xh100", env) as node:
        os.environ.update(node, GPUTARE_BIN=str(Path(str(shutil.which("gputare", path=env["PATH"]))).parent))
        os.chdir(scratch)
        entering, marking = entries(runs), phases(runs)
    print("| Milliseconds, on an idle 8xh100 | Best | Median | Worst |\n|---|--:|--:|--:|")
    for row in entering + marking:
        figures = (min(row.seconds), row.median, max(row.seconds))
        print(f"| {row.what} | {' | '.join(f'{1000 * each:.3g}' for each in figures)} |")
    print(f"\nTargets: {1000 * LONGEST_ENTRY:g} ms to enter, and {1000 * LONGEST_PHASE:g} ms a phase.")
    sys.exit(0 if entering[0].median <= LONGEST_ENTRY and marking[0].median <= LONGEST_PHASE else 1)


if __name__ == "__main__":
    main()
