#!/usr/bin/env python3
"""Whether gputare compare answers for a suite of 30 cases, on a simulated GPU that has a regular visitor.

The visitor stays for 0.4 s, every 20 s. The suite marks its cases, and its second version is 5% slower in one
of them. Prints a Markdown table.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CASES = 30
SLOWER_CASE = "case7"
SECONDS_BETWEEN_VISITS = 20
VISITS = 150


@dataclass
class Trial:
    answered: bool
    is_right: bool
    runs: int


def run_suite(case_seconds: float, slowdown: float) -> None:
    """The benchmark itself. Its figures scatter by 0.5%."""
    work = subprocess.Popen(["gputare-sim", "work", "--seconds", str(CASES * case_seconds)])
    rows = []
    with Path(os.environ["GPUTARE_MARKS"]).open("a", buffering=1) as marks:
        for name in (f"case{number}" for number in range(CASES)):
            marks.write(f"{name}\n")
            time.sleep(case_seconds)
            figure = random.gauss(100, 0.5) * (1 + slowdown if name == SLOWER_CASE else 1)
            rows.append({"name": name, "real_time": figure, "time_unit": "us"})
        marks.write("--end\n")
    work.wait()
    Path("cases.json").write_text(json.dumps({"benchmarks": rows}))


def run_trial(case_seconds: float, seed: int, env: dict[str, str]) -> Trial:
    first_visit = random.Random(seed).uniform(1, SECONDS_BETWEEN_VISITS)
    times = [first_visit + SECONDS_BETWEEN_VISITS * visit for visit in range(VISITS)]
    visits = "".join(f'[[event]]\nkind = "tenant"\nat = "{at:.3f}s"\nfor = "0.4s"\n' for at in times)
    suite = [sys.executable, str(Path(__file__).resolve()), "suite", str(case_seconds)]
    sides = [shlex.join([*suite, slowdown]) for slowdown in ("0", "0.05")]
    compare = ["gputare", "compare", "--json", "--seed", str(seed), "--metric", "json:cases.json", *sides]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "node.toml").write_text('gpus = "h100"\n' + visits)
        command = ["gputare-sim", "node.toml", "--", *compare]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 90, 91, 92):
        sys.exit(f"gputare exited {done.returncode} with seed {seed}:\n{done.stderr}")
    answer = json.loads(done.stdout)
    if answer["doubt"]:
        print(f"seed {seed}: {answer['doubt']['message']}", file=sys.stderr)
    changed = [row["metric"] for row in answer["comparisons"] if row["outcome"] in ("worse", "better")]
    return Trial(answer["verdict"] == "clean", changed == [SLOWER_CASE], len(answer["runs"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim")
    parser.add_argument("--case-seconds", type=float, nargs="+", default=[0.125, 0.5])
    parser.add_argument("--trials", type=int, default=5, help="for each length of a case")
    parser.add_argument("--jobs", type=int, default=10, help="trials at a time; they mostly sleep")
    arguments = parser.parse_args()
    env = os.environ | {"PATH": f"{arguments.bin.resolve()}:{os.environ['PATH']}"}

    print("| A case lasts | Trials | A clean answer | Just the slower case is named | Runs, for 20 planned |")
    print("|--:|--:|--:|--:|--:|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        started = {
            seconds: [pool.submit(run_trial, seconds, seed, env) for seed in range(arguments.trials)]
            for seconds in arguments.case_seconds
        }
        for seconds, futures in started.items():
            trials = [future.result() for future in futures]
            runs = [trial.runs for trial in trials]
            answered = sum(trial.answered for trial in trials)
            right = sum(trial.is_right for trial in trials)
            print(
                f"| {seconds} s | {len(trials)} | {answered} | {right} | {min(runs)} to {max(runs)} |",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["suite"]:
        run_suite(float(sys.argv[2]), float(sys.argv[3]))
    else:
        main()
