#!/usr/bin/env python3
"""How often gputare compare and hyperfine call a command slower than itself, on a simulated shared GPU.

In each trial both tools meet the same timeline, each on a node of its own. Prints a Markdown table.
docs/evidence/accuracy.md gives the method.
"""

import argparse
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

RUNS = 10
THRESHOLD = 0.02
WORK_SECONDS = 0.5
TOP_CLOCK, CLOCK_STEP = 1980, 15
HORIZON_SECONDS = 60
SECONDS_BETWEEN_INTRUDERS = 10


@dataclass(frozen=True)
class Case:
    name: str
    heat: bool
    intruders: bool
    slowdown: float = 0


CASES = [
    Case("identical, quiet", heat=False, intruders=False),
    Case("identical, heat drift and intruders", heat=True, intruders=True),
    Case("B is 5% slower, heat drift and intruders", heat=True, intruders=True, slowdown=0.05),
]


@dataclass
class Trial:
    outcome: str
    hyperfine_ratio: float
    hyperfine_spread: float


def event(kind: str, **keys: str | int) -> str:
    return f'[[event]]\nkind = "{kind}"\n' + "".join(f"{key} = {json.dumps(keys[key])}\n" for key in keys)


def heat_drift(chance: random.Random) -> list[str]:
    """A GPU that warms gives up its boost step by step, with no throttle reason: 2 to 8% over 10 to 20 s."""
    steps, seconds = chance.randint(3, 10), chance.uniform(10, 20)
    events = []
    for step in range(1, steps + 1):
        when = {"at": f"{step * seconds / steps:.3f}s"} | (
            {"for": f"{seconds / steps:.3f}s"} if step < steps else {}
        )
        events.append(event("slow-clock", clock=TOP_CLOCK - step * CLOCK_STEP, **when))
    return events


def intruders(chance: random.Random) -> list[str]:
    """Somebody's process comes at random, and keeps the GPU 30 to 100% busy for 0.5 to 2 s."""
    events = []
    at = 0.0
    while (at := at + chance.expovariate(1 / SECONDS_BETWEEN_INTRUDERS)) < HORIZON_SECONDS:
        stay = {"at": f"{at:.3f}s", "for": f"{chance.uniform(0.5, 2):.3f}s"}
        events.append(event("tenant", busy=f"{chance.randint(30, 100)}%", **stay))
    return events


def run_trial(case: Case, seed: int, env: dict[str, str]) -> Trial:
    chance = random.Random(seed)
    events = (heat_drift(chance) if case.heat else []) + (intruders(chance) if case.intruders else [])
    commands = [
        f"gputare-sim work --seconds {WORK_SECONDS * factor:.4f}" for factor in (1, 1 + case.slowdown)
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node.toml").write_text('gpus = "h100"\n' + "".join(events))

        def on_node(codes: Sequence[int], *words: str) -> None:
            command = ["gputare-sim", "node.toml", "--", *words, "--runs", str(RUNS), *commands]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
            if done.returncode not in codes:
                sys.exit(f"{words[0]} exited {done.returncode} with seed {seed}:\n{done.stderr}")

        on_node([0], "hyperfine", "--export-json", "hyperfine.json")
        on_node([0, 90, 91, 92], "gputare", "compare", "--seed", str(seed), "--summary", "compare.json")
        first, second = json.loads((folder / "hyperfine.json").read_text())["results"]
        compared = json.loads((folder / "compare.json").read_text())

    ratio = second["mean"] / first["mean"]
    # What hyperfine prints after the plus-minus sign.
    spread = ratio * math.hypot(first["stddev"] / first["mean"], second["stddev"] / second["mean"])
    outcome = compared["comparisons"][0]["outcome"] if compared["verdict"] == "clean" else "no answer"
    return Trial(outcome, ratio, spread)


def is_outcome(*outcomes: str) -> Callable[[Trial], bool]:
    return lambda trial: trial.outcome in outcomes


COLUMNS: dict[str, Callable[[Trial], bool]] = {
    "hyperfine: B over 2% slower": lambda trial: trial.hyperfine_ratio > 1 + THRESHOLD,
    "and by more than its ±": lambda trial: (
        trial.hyperfine_ratio > 1 + max(THRESHOLD, trial.hyperfine_spread)
    ),
    "compare: `worse`": is_outcome("worse"),
    "`better`": is_outcome("better"),
    "`same`": is_outcome("same"),
    "`undecided`": is_outcome("undecided"),
    "exit 90 or 91": is_outcome("no answer"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim")
    parser.add_argument("--trials", type=int, default=50, help="of each case")
    parser.add_argument("--jobs", type=int, default=10, help="trials at a time; they mostly sleep")
    arguments = parser.parse_args()
    env = os.environ | {"PATH": f"{arguments.bin.resolve()}:{os.environ['PATH']}"}
    for program in ("gputare", "gputare-sim", "hyperfine"):
        if not shutil.which(program, path=env["PATH"]):
            sys.exit(f"{program} is not in {arguments.bin} or on the PATH")

    print("| Commands, and the node | Trials | " + " | ".join(COLUMNS) + " |")
    print("|---|--:|" + "--:|" * len(COLUMNS))
    with ThreadPoolExecutor(arguments.jobs) as pool:
        started = [
            [pool.submit(run_trial, case, seed, env) for seed in range(arguments.trials)] for case in CASES
        ]
        for case, futures in zip(CASES, started, strict=True):
            trials = [future.result() for future in futures]
            shares = [f"{sum(map(holds, trials)) / len(trials):.0%}" for holds in COLUMNS.values()]
            print(f"| {case.name} | {len(trials)} | " + " | ".join(shares) + " |", flush=True)


if __name__ == "__main__":
    main()
