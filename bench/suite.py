#!/usr/bin/env python3
"""How long a suite takes to come out clean on a simulated GPU that somebody visits again and again.

The suite is built with the real Google Benchmark. In each trial, --suite and a retry of the whole run meet
the same visits, each on a node of its own, beside a run on a quiet node. Prints a Markdown table, and fails
unless --suite made every case clean within 1.5 times the quiet run's time.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CASES = 30
VISIT_SECONDS = 0.4
SECONDS_BETWEEN_VISITS = 20
VISITS = 30
RETRIES = 2
MOST_TIME = 1.5

SOURCE = """
#include <benchmark/benchmark.h>
#include <cstdlib>

void work(benchmark::State& state) {
  for (auto _ : state)
    if (std::system("gputare-sim work --seconds $CASE_SECONDS") != 0) state.SkipWithError("no work was done");
}
BENCHMARK(work)->DenseRange(1, CASES)->Iterations(1)->UseRealTime();
BENCHMARK_MAIN();
"""


@dataclass(frozen=True)
class Way:
    name: str
    flags: tuple[str, ...]
    is_visited: bool = True


BY_CASE = ("--suite", "google-benchmark", "--retries", str(RETRIES))
QUIET = Way("quiet, `--suite`", BY_CASE, is_visited=False)
SUITE = Way(f"visited, `--suite --retries {RETRIES}`", BY_CASE)
WHOLE = Way(f"visited, `--retries {RETRIES}` alone", ("--retries", str(RETRIES)))


@dataclass
class Trial:
    is_clean: bool
    seconds: float
    cases_run: int


def visits(seed: int) -> str:
    first = random.Random(seed).uniform(0, SECONDS_BETWEEN_VISITS)
    times = (first + visit * SECONDS_BETWEEN_VISITS for visit in range(VISITS))
    return "".join(
        f'[[event]]\nkind = "tenant"\nat = "{at:.3f}s"\nfor = "{VISIT_SECONDS}s"\n' for at in times
    )


def run_trial(way: Way, seed: int, program: Path, env: dict[str, str]) -> Trial:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "node.toml").write_text('gpus = "h100"\n' + (visits(seed) if way.is_visited else ""))
        run = ["gputare", "run", *way.flags, "--summary", "run.json", "--", str(program)]
        start = time.monotonic()
        command = ["gputare-sim", "node.toml", "--", *run]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - start
        if done.returncode not in (0, 90, 91):
            sys.exit(f"gputare exited {done.returncode} with seed {seed}:\n{done.stderr}")
        summary = json.loads((folder / "run.json").read_text())
    has_all = way is WHOLE or [phase["verdict"] for phase in summary["phases"]] == ["clean"] * CASES
    return Trial(done.returncode == 0 and has_all, seconds, done.stdout.count("work: "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim")
    parser.add_argument("--trials", type=int, default=10, help="of each way, with other times of the visits")
    parser.add_argument("--case-seconds", type=float, default=1, help="the length of one case")
    parser.add_argument("--jobs", type=int, default=6, help="runs at a time; they mostly sleep")
    arguments = parser.parse_args()
    path = f"{arguments.bin.resolve()}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "CASE_SECONDS": str(arguments.case_seconds)}

    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(arguments.jobs) as pool:
        program = Path(name) / "suite"
        build = ["g++", f"-DCASES={CASES}", "-x", "c++", "-", "-o", str(program), "-lbenchmark", "-pthread"]
        if subprocess.run(build, input=SOURCE, text=True, check=False).returncode != 0:
            sys.exit("the suite needs Google Benchmark, which Debian has as libbenchmark-dev")
        started = [
            (way, pool.submit(run_trial, way, seed, program, env))
            for seed in range(arguments.trials)
            for way in (QUIET, SUITE, WHOLE)
        ]
        trials = {way: [run.result() for own, run in started if own is way] for way in (QUIET, SUITE, WHOLE)}

    quiet = statistics.median(trial.seconds for trial in trials[QUIET])
    print("| The node, and the flags | Clean | Median time | Against quiet | At worst | Cases run, median |")
    print("|---|--:|--:|--:|--:|--:|")
    for way, own in trials.items():
        seconds = [trial.seconds for trial in own]
        median = statistics.median(seconds)
        print(
            f"| {way.name} | {sum(trial.is_clean for trial in own)} of {len(own)} | {median:.1f} s "
            f"| {median / quiet:.2f} | {max(seconds) / quiet:.2f} "
            f"| {statistics.median(trial.cases_run for trial in own):g} |"
        )
    if not all(trial.is_clean and trial.seconds <= MOST_TIME * quiet for trial in trials[SUITE]):
        sys.exit(f"--suite did not always make every case clean within {MOST_TIME} times the quiet time")


if __name__ == "__main__":
    main()
