#!/usr/bin/env python3
"""How many steps gputare history, asv and ruptures find in the same seeded series, and how many they invent.

It needs a Python with asv and ruptures. Prints Markdown tables, and fails if gputare misses a target.
docs/evidence/accuracy.md gives the method.
"""

import argparse
import importlib
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POINTS = 100
NOISE = 0.01
NEAR = 2
HALF_WINDOW = 10

Series = list[float]
Detector = Callable[[Sequence[Series]], list[list[int]]]


@dataclass(frozen=True)
class Case:
    name: str
    least_found: float | None
    most_false: float
    step: float = 0
    step_at: int | None = None
    spoiled: float = 0
    three_spoiled: bool = False
    real: bool = False


CASES = [
    Case("no change", None, 0.02),
    Case("no change, 5% of runs spoiled by 10 to 50%", None, 0.02, spoiled=0.05),
    Case("no change, three runs in a row spoiled by 20%", None, 0.02, three_spoiled=True),
    Case("a 3% step", 0.95, 0.05, step=0.03),
    Case("the same, with 5% spoiled", 0.93, 0.07, step=0.03, spoiled=0.05),
    Case("a 5% step in the last three points", 0.93, 0.05, step=0.05, step_at=POINTS - 3),
    Case("real noise, no change", None, 0.05, real=True),
    Case("real noise, a step of 3% or four times the noise", 0.90, 0.10, step=0.03, real=True),
]


def read_history(file: Path) -> list[Series]:
    """The series of a data.js of github-action-benchmark that are long enough."""
    text = file.read_text()
    by_name: dict[tuple[str, str], Series] = {}
    for suite, runs in json.loads(text[text.index("{") :])["entries"].items():
        for bench in (bench for run in runs for bench in run["benches"] if bench["value"] > 0):
            by_name.setdefault((suite, bench["name"]), []).append(bench["value"])
    return [series for series in by_name.values() if len(series) >= POINTS]


def residuals_of(series: Series) -> Series:
    """Each logarithm less the median of those around it, which owes nothing to any of the tools."""
    logs = [math.log(value) for value in series]
    return [
        value - statistics.median(logs[max(0, at - HALF_WINDOW) : at + HALF_WINDOW + 1])
        for at, value in enumerate(logs)
    ]


def deviation_of(values: Series) -> float:
    middle = statistics.median(values)
    return 1.4826 * statistics.median(abs(value - middle) for value in values)


def make_series(case: Case, chance: random.Random, residuals: Sequence[Series]) -> tuple[Series, int | None]:
    """A series, and the place of its step."""
    step = case.step
    if case.real:
        source = chance.choice(residuals)
        noise = chance.sample(source, POINTS)
        step = step and max(step, 4 * deviation_of(source))
    else:
        noise = [chance.gauss(0, NOISE) for _ in range(POINTS)]
    step_at = case.step_at or chance.randint(POINTS // 5, POINTS * 4 // 5)
    series = [math.exp(each) * (1 + step if at >= step_at else 1) for at, each in enumerate(noise)]
    series = [each * chance.uniform(1.1, 1.5) if chance.random() < case.spoiled else each for each in series]
    if case.three_spoiled:
        first = chance.randint(0, POINTS - 4)
        series[first : first + 3] = [each * 1.2 for each in series[first : first + 3]]
    return series, step_at if step else None


def ask_gputare(program: Path, columns: Sequence[Series]) -> Any:
    header = ",".join(["time", "commit", *(f"m{at}" for at in range(len(columns)))])
    rows = [",".join(map(str, [at, f"c{at}", *row])) for at, row in enumerate(zip(*columns, strict=True))]
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        print(header, *rows, sep="\n", file=file, flush=True)
        done = subprocess.run([program, "history", "--json", file.name], capture_output=True, check=False)
    return json.loads(done.stdout)


def by_asv(columns: Sequence[Series]) -> list[list[int]]:
    detect_steps = importlib.import_module("asv.step_detect").detect_steps
    return [[piece[0] for piece in detect_steps(series)[1:]] for series in columns]


def by_ruptures(columns: Sequence[Series]) -> list[list[int]]:
    """PELT on the logarithms in units of their noise, with a penalty of 3 ln n."""
    ruptures, numpy = importlib.import_module("ruptures"), importlib.import_module("numpy")
    found = []
    for series in columns:
        logs = numpy.log(series)
        noise = max(deviation_of(list(numpy.diff(logs))) / math.sqrt(2), 1e-9)
        pelt = ruptures.KernelCPD(kernel="linear", min_size=2).fit(logs / noise)
        found.append([int(cut) for cut in pelt.predict(pen=3 * math.log(POINTS))[:-1]])
    return found


def shares(found: Sequence[list[int]], truths: Sequence[int | None]) -> tuple[float, float]:
    """Of the series, those whose step is found and those with a false change."""
    near = [
        [truth is not None and abs(cut - truth) <= NEAR for cut in cuts]
        for cuts, truth in zip(found, truths, strict=True)
    ]
    return sum(map(any, near)) / len(near), sum(not all(each) for each in near) / len(near)


def cell(found: float | None, false: float) -> str:
    return f"{'-' if found is None else f'{found:.1%}'} / {false:.1%}"


def print_changes(program: Path, count: int, seed: int, residuals: Sequence[Series]) -> bool:
    def by_gputare(columns: Sequence[Series]) -> list[list[int]]:
        found = ask_gputare(program, columns)["series"]
        return [[change["index"] for change in series["changes"]] for series in found]

    detectors: list[Detector] = [by_gputare, by_asv, by_ruptures]
    print("| Found within 2 points / with a false change | Target | gputare | asv | ruptures |")
    print("|---|--:|--:|--:|--:|")
    passed = True
    for case in (case for case in CASES if residuals or not case.real):
        chance = random.Random(f"{seed} {case.name}")
        made = [make_series(case, chance, residuals) for _ in range(count)]
        results = [shares(find([each for each, _ in made]), [at for _, at in made]) for find in detectors]
        cells = [cell(found if case.step else None, false) for found, false in results]
        print(f"| {case.name} | {cell(case.least_found, case.most_false)} | {' | '.join(cells)} |")
        passed = passed and results[0][0] >= (case.least_found or 0) and results[0][1] <= case.most_false
    return passed


def print_gate(program: Path, count: int, seed: int, residuals: Sequence[Series]) -> None:
    """Each trial is a history of 60 runs, and in the later columns its first metric gets worse at the end."""
    chance = random.Random(seed)

    def normal(metrics: int) -> list[Series]:
        return [[chance.gauss(0, NOISE) for _ in range(60)] for _ in range(metrics)]

    def real(metrics: int) -> list[Series]:
        return [
            chance.sample(source, 60) for source in chance.sample(residuals, min(metrics, len(residuals)))
        ]

    def fails(logs: list[Series], worse_runs: int) -> bool:
        columns = [[math.exp(each) for each in series] for series in logs]
        for back in range(1, worse_runs + 1):
            columns[0][-back] *= 1.1
        answer = ask_gputare(program, columns)
        return bool(
            answer["series"][0]["latest"]["outcome"] == "worse" if worse_runs else answer["exit_code"]
        )

    print("\n| The check fails | No change | One metric 10% worse in the newest run | two | three |")
    print("|---|--:|--:|--:|--:|")
    for name, make in [("1% noise", normal), *([("real noise", real)] if residuals else [])]:
        for metrics in (1, 50):
            trials = [make(metrics) for _ in range(count)]
            rates = [sum(fails(logs, runs) for logs in trials) / count for runs in range(4)]
            print(
                f"| {name}, {metrics} metric{'s' * (metrics > 1)} | {' | '.join(f'{r:.1%}' for r in rates)} |"
            )


def print_replay(program: Path, history: Sequence[Series]) -> None:
    """Gates every third run of the real history against the 100 before it, in their real order."""
    runs = max(map(len, history))
    whole = [series for series in history if len(series) == runs]
    nights = range(60, runs - 5, 3)
    failed = came_back = 0
    for end in nights:
        answer = ask_gputare(program, [series[max(0, end - 101) : end] for series in whole])
        stayed = [
            statistics.median(series[end : end + 5]) > latest["expected"] * math.sqrt(latest["ratio"])
            for series, latest in zip(whole, (each["latest"] for each in answer["series"]), strict=True)
            if latest["outcome"] == "worse"
        ]
        failed += bool(stayed)
        came_back += bool(stayed) and not any(stayed)
    print(f"\nOf {len(nights)} real runs of {len(whole)} metrics, the check fails {failed}.", end=" ")
    print(f"After {came_back} of those, the next five runs are back.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder of gputare")
    parser.add_argument("history", type=Path, nargs="?", help="a data.js, for the rows with real noise")
    parser.add_argument("--series", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    history = read_history(args.history) if args.history else []
    residuals = [residuals_of(series) for series in history]
    passed = print_changes(args.bin / "gputare", args.series, args.seed, residuals)
    print_gate(args.bin / "gputare", args.series, args.seed, residuals)
    if history:
        print_replay(args.bin / "gputare", history)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
