#!/usr/bin/env python3
"""Grades `gputare report` on logs of real GPUs: as they are, and with dips of the clock put into them.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/accuracy.md gives the method.
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from random import Random

DEPTHS = (0.03, 0.06, 0.1, 0.2, 0.5)
LENGTHS = (0.25, 0.5, 1, 2, 5)
TARGET_DEPTH, TARGET_LENGTH = 0.1, 1
CLOCK_RULES = {"slow-clock", "clock-moved", "clock-off-lock", "throttled"}
CLOCK_FIELDS = ("clocks.current.sm", "clocks.sm", "clocks.gr")
# Every nth row of a log is a log of the same run at a slower pace.
THINNINGS = (2, 5, 10, 30)

Entry = dict[str, str]


@dataclass
class Row:
    seconds: float
    clock: float
    busy: float
    power: float


@dataclass
class Series:
    """One GPU's rows of an nvidia-smi log."""

    rows: list[Row]
    logged_limit: float | None
    # Also where only the source's text gives it, or the rows show it.
    limit: float | None

    def __post_init__(self) -> None:
        self.times = [row.seconds for row in self.rows]

    def around(self, start: float, end: float) -> list[Row]:
        """The rows of that time and of a second on each side, and at least one on each side."""
        first = max(0, bisect_right(self.times, start - 1) - 1)
        return self.rows[first : bisect_left(self.times, end + 1) + 1]

    def is_capped(self, rows: Iterable[Row]) -> bool:
        return self.limit is not None and any(row.power >= 0.95 * self.limit for row in rows)

    def places(self, length: float) -> list[float]:
        """The rows' times at which a dip lies in steady work below the power limit."""
        return [
            start
            for start in self.times
            if self.times[0] + 1 <= start <= self.times[-1] - 1 - length
            and all(row.busy >= 90 for row in self.around(start, start + length))
            and not self.is_capped(self.around(start, start + length))
        ]


def number(cell: str) -> float:
    return float(cell.split()[0])


def read_series(folder: Path, entry: Entry) -> Series | None:
    """Nothing unless it has the clock, the utilization and the power of one GPU."""
    if entry["format"] != "smi-csv" or entry["gpus"] != "1":
        return None
    lines = list(csv.reader((folder / entry["file"]).read_text().splitlines(), skipinitialspace=True))
    names = entry["columns"].split(",") if entry["columns"] else [name.split()[0] for name in lines.pop(0)]
    clock = next((name for name in CLOCK_FIELDS if name in names), None)
    if not clock or not {"utilization.gpu", "power.draw"} <= set(names):
        return None
    cells = [dict(zip(names, line, strict=True)) for line in lines if len(line) == len(names)]
    rows = [
        Row(
            seconds_of(row["timestamp"]),
            *(number(row[name]) for name in (clock, "utilization.gpu", "power.draw")),
        )
        for row in cells
    ]
    logged = number(cells[0]["power.limit"]) if "power.limit" in names else None
    limit = logged or float(entry["power_limit_watts"] or 0) or None
    # Below its limit a working GPU's clock stays within 3%, so one that ranges further has met it.
    working = [row.clock for row in rows if row.busy >= 90]
    if not limit and working and sorted(working)[len(working) // 200] < 0.93 * max(working):
        limit = max(row.power for row in rows)
    return Series(rows, logged, limit)


def seconds_of(time: str) -> float:
    return datetime.strptime(time, "%Y/%m/%d %H:%M:%S.%f").timestamp() if "/" in time else float(time)


def likely_reasons(series: Series) -> list[int]:
    return [0x4 * series.is_capped(series.around(time, time)) for time in series.times]


def as_log(series: Series, rows: Sequence[Row], reasons: Sequence[int] | None) -> str:
    header = "timestamp, clocks.sm, utilization.gpu, power.draw" + ", power.limit" * bool(series.logged_limit)
    limit = f", {series.logged_limit}" * bool(series.logged_limit)
    lines = [f"{row.seconds:.3f}, {row.clock:.0f}, {row.busy:.0f}, {row.power:.2f}{limit}" for row in rows]
    if reasons is not None:
        header += ", clocks_event_reasons.active"
        lines = [f"{line}, 0x{bits:016x}" for line, bits in zip(lines, reasons, strict=True)]
    return "\n".join([header, *lines, ""])


def with_dip(series: Series, start: float, length: float, depth: float) -> list[Row]:
    """The power falls in proportion, which is the least that a lower clock saves."""
    return [
        Row(row.seconds, row.clock * (1 - depth), row.busy, row.power * (1 - depth))
        if start <= row.seconds < start + length - 1e-3
        else row
        for row in series.rows
    ]


@dataclass
class Judged:
    verdict: str
    rules: set[str]


class Judge:
    def __init__(self, program: Path, scratch: Path) -> None:
        self.program, self.scratch = program, scratch / "log.csv"

    def file(self, path: Path, columns: str = "") -> Judged:
        flags = ["--config", "/dev/null", "--json", *["--columns", columns] * bool(columns)]
        done = subprocess.run([self.program, "report", *flags, path], capture_output=True, text=True)
        summary = json.loads(done.stdout or "{}")
        if not summary.get("verdict"):
            sys.exit(f"{path} was not judged: {done.stderr}{done.stdout}")
        return Judged(summary["verdict"], {finding["rule"] for finding in summary["findings"]})

    def text(self, log: str) -> Judged:
        self.scratch.write_text(log)
        return self.file(self.scratch)


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:], ""])


def grade_healthy(judge: Judge, folder: Path, entries: Sequence[Entry], all_series: Sequence[Series]) -> bool:
    groups = {
        "as they are": [judge.file(folder / entry["file"], entry["columns"]) for entry in entries],
        "with their likely reasons filled in": [
            judge.text(as_log(series, series.rows, likely_reasons(series))) for series in all_series
        ],
        "thinned to one row in 2, 5, 10 or 30": [
            judge.text(as_log(series, series.rows[first::step], None))
            for series in all_series
            for step in THINNINGS
            for first in (0, step // 2)
        ],
    }
    rows = [
        (
            name,
            len(group),
            sum(judged.verdict == "contaminated" for judged in group),
            sum(bool(judged.rules & CLOCK_RULES) for judged in group),
        )
        for name, group in groups.items()
    ]
    print(table(["Healthy logs", "Logs", "Contaminated", "With any finding of a clock rule"], rows))
    return not any(contaminated for _, _, contaminated, _ in rows)


def grade_dips(
    judge: Judge, all_series: Sequence[Series], dice: Random, tries: int, everything: bool
) -> bool:
    depths, lengths = (DEPTHS, LENGTHS) if everything else ((TARGET_DEPTH,), (TARGET_LENGTH,))
    tried: Counter[float] = Counter()
    caught: Counter[tuple[bool, float, float]] = Counter()
    used = 0
    for series in all_series:
        reasons = likely_reasons(series)
        used += bool(series.places(TARGET_LENGTH))
        pace = (series.times[-1] - series.times[0]) / len(series.times)
        # A dip that is shorter than the time between two rows cannot be written into a log.
        for length in (length for length in lengths if length >= 0.95 * pace):
            places = series.places(length)
            for start in dice.sample(places, min(tries, len(places))):
                tried[length] += 1
                for depth in depths:
                    rows = with_dip(series, start, length, depth)
                    for filled in (True, False):
                        judged = judge.text(as_log(series, rows, reasons if filled else None))
                        caught[filled, depth, length] += judged.verdict == "contaminated"
    for filled, name in ((True, "With reasons"), (False, "Without reasons")):
        cells = [
            [f"{depth:.0%}", *(f"{caught[filled, depth, length]}/{tried[length]}" for length in lengths)]
            for depth in depths
        ]
        print(table([f"{name}: contaminated, of the dips of", *(f"{length} s" for length in lengths)], cells))
    print(f"{used} logs have steady work below the power limit.\n")
    return 0 < tried[TARGET_LENGTH] == caught[True, TARGET_DEPTH, TARGET_LENGTH]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare")
    parser.add_argument("logs", type=Path, help="the folder with the logs and their index.csv")
    parser.add_argument("--seed", type=int, default=1, help="of the dips' places (default: 1)")
    parser.add_argument("--tries", type=int, default=20, help="places in each log (default: 20)")
    parser.add_argument("--target-only", action="store_true", help="try only dips of 10%% and 1 s")
    arguments = parser.parse_args()
    with (arguments.logs / "index.csv").open() as index:
        entries = [entry for entry in csv.DictReader(index) if re.search("smi-|dmon", entry["format"])]
    healthy = [entry for entry in entries if entry["label"] == "healthy"]
    all_series = [series for entry in healthy if (series := read_series(arguments.logs, entry))]
    with tempfile.TemporaryDirectory() as scratch:
        judge = Judge(arguments.bin / "gputare", Path(scratch))
        met = grade_healthy(judge, arguments.logs, healthy, all_series)
        dice = Random(arguments.seed)
        met &= grade_dips(judge, all_series, dice, arguments.tries, not arguments.target_only)
        for entry in (entry for entry in entries if entry["label"] != "healthy"):
            judged = judge.file(arguments.logs / entry["file"], entry["columns"])
            print(f"{entry['file']}, labelled {entry['label']}: {judged.verdict}, {sorted(judged.rules)}.")
            met &= entry["label"] != "faulty" or judged.verdict == "contaminated"
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
