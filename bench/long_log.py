#!/usr/bin/env python3
"""`report` on a long nvidia-smi log of 8 GPUs, beside Python's csv.reader, which only splits the rows.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from large_job import cost_of
from speed import Environment, command_line

GPUS = 8
TURNS = 5
MOST_GROWTH_MEBIBYTES = 1
HEADER = (
    "timestamp, index, utilization.gpu [%], clocks.current.sm [MHz], power.draw [W], temperature.gpu, "
    "memory.used [MiB], clocks_event_reasons.active\n"
)
SPLITTER = """
import csv, sys
def split():
    for _ in csv.reader(open(sys.argv[1], newline="")):
        pass
split()
"""


def write_log(file: Path, rows: int) -> None:
    """Each GPU works for 50 s of every minute, at its power limit, so that its clock keeps moving."""
    noise = random.Random(1)
    with file.open("w") as log:
        log.write(HEADER)
        for second in range(rows // GPUS):
            stamp = time.strftime("%Y/%m/%d %H:%M:%S", time.gmtime(1_780_000_000 + second))
            for gpu in range(GPUS):
                works = second % 60 < 50
                busy, clock, reasons = (100, 1980 - 15 * noise.randrange(12), 4) if works else (0, 1980, 0)
                power = noise.gauss(695 if works else 120, 3)
                log.write(
                    f"{stamp}.{3 * gpu:03}, {gpu}, {busy} %, {clock} MHz, {power:.2f} W, "
                    f"{noise.randrange(66, 69)}, 71234 MiB, 0x{reasons:016X}\n"
                )


def measure(env: Environment, folder: Path, rows: int) -> tuple[bool, float]:
    """Whether `report` kept up, and its memory. Each has its best of several turns."""
    log, output = folder / "gpu.csv", folder / "output"
    write_log(log, rows)
    splits, reports = [], []
    for _ in range(TURNS):
        splits.append(cost_of([sys.executable, "-c", SPLITTER, str(log)], env, output))
        reports.append(cost_of(["gputare", "report", "--json", str(log)], env | {"TZ": "UTC"}, output))
    samples = sum(gpu["sample_count"] for gpu in json.loads(output.read_text())["gpus"])
    if samples != rows // GPUS * GPUS:
        sys.exit(f"report judged {samples} samples of {rows}")
    report, split = (min(costs, key=lambda cost: cost.wall_seconds) for costs in (reports, splits))
    mebibytes = max(cost.mebibytes for cost in reports)
    print(
        f"| {rows:,} | {log.stat().st_size / 1e6:.0f} | {report.wall_seconds:.2f} | {report.cpu_seconds:.2f} "
        f"| {mebibytes:.0f} | {split.wall_seconds:.2f} |"
    )
    return report.wall_seconds <= split.wall_seconds, mebibytes


def main() -> None:
    env, _, rows = command_line(
        __doc__, "--rows", 1_600_000, "of the longer log", needs_peers=False, least=800
    )
    print("| Rows | Log, MB | `report`, s | its CPU s | its MiB | Python's `csv.reader`, s |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        _, for_a_tenth = measure(env, Path(scratch), rows // 10)
        kept_up, for_all = measure(env, Path(scratch), rows)
    print(f"\nTargets for the last: no longer than `csv.reader`; {MOST_GROWTH_MEBIBYTES} MiB of growth.")
    sys.exit(0 if kept_up and for_all - for_a_tenth <= MOST_GROWTH_MEBIBYTES else 1)


if __name__ == "__main__":
    main()
