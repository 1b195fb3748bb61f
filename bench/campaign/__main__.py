"""Grades gputare's verdicts on random healthy and disturbed runs of the simulator.

Prints Markdown tables. Exits 1 if a target is missed, and 2 if it cannot run here.
docs/evidence/accuracy.md gives the method.
"""

import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from plan import Variant
from tables import report
from trials import Bench, Trial

NAME = r"(healthy|disturbed)-\d+"
# A fault that stays must outlast the run.
MOST_TIMES_LONGER = 100


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 bench/campaign", description=__doc__)
    add = parser.add_argument
    add("bin", type=Path, help="the folder with gputare and gputare-sim")
    add("--seed", type=int, default=1, help="of all runs (default: 1)")
    add("--runs", type=int, default=1000, help="of each sort that a target holds for (default: 1000)")
    add("--jobs", type=int, default=12, help="runs at once; they mostly sleep (default: 12)")
    add("--longer", type=int, default=1, metavar="TIMES", help="lengthen each benchmark (default: 1)")
    add("--phase", action="store_true", help="judge only a phase between two other pieces of work")
    add("--only", nargs="+", metavar="RUN", help="just these runs of that seed, such as disturbed-17")
    add("--folder", type=Path, help="for the runs with a wrong verdict (default: a new temporary one)")
    add("--keep-all", action="store_true", help="keep the other runs too")
    add("--judge-again", action="store_true", help="run nothing: grade `gputare report` on the kept runs")
    arguments = parser.parse_args()
    if not all((arguments.bin / name).is_file() for name in ("gputare", "gputare-sim")):
        parser.error(f"{arguments.bin} lacks gputare or gputare-sim: build them first")
    if arguments.runs < 1 or arguments.jobs < 1:
        parser.error("--runs and --jobs must be at least 1")
    if not 1 <= arguments.longer <= MOST_TIMES_LONGER:
        parser.error(f"--longer must be from 1 to {MOST_TIMES_LONGER}")
    arguments.variant = Variant(arguments.longer, arguments.phase)
    if not all(re.fullmatch(NAME, name) for name in arguments.only or []):
        parser.error("--only takes names such as healthy-3 or disturbed-17")
    top = arguments.folder or Path(
        tempfile.gettempdir() if arguments.judge_again else tempfile.mkdtemp(prefix="gputare-campaign-")
    )
    # A run's name means something only with its seed and variant.
    arguments.folder = top.resolve() / f"seed-{arguments.seed}{arguments.variant.suffix()}"
    if arguments.judge_again:
        kept = sorted(record.parent.name for record in arguments.folder.glob("*/record.jsonl"))
        if not kept or not set(arguments.only or []) <= set(kept):
            parser.error(f"{arguments.folder} lacks those runs: give the flags that kept them")
        arguments.only = arguments.only or kept
    return arguments


def draw_until_enough(pool: ThreadPoolExecutor, carry_out: Callable[[str], Trial], runs: int) -> list[Trial]:
    trials: dict[str, list[Trial]] = {"healthy": [], "disturbed": []}
    while True:
        names = []
        for sort, done in trials.items():
            held = sum(trial.truth.counts for trial in done)
            # Where nothing runs, nothing is ever disturbed.
            if len(done) < 10 * runs:
                names += [f"{sort}-{len(done) + more}" for more in range(runs - held)]
        if not names:
            return trials["healthy"] + trials["disturbed"]
        for trial in pool.map(carry_out, names):
            trials[trial.name.partition("-")[0]].append(trial)


def main() -> None:
    arguments = read_arguments()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.bin.resolve(), arguments.folder, arguments.seed, arguments.variant)
    if not arguments.judge_again:
        bench.check_host()
    loads = []

    def carry_out(name: str) -> Trial:
        trial = bench.judge_again(name) if arguments.judge_again else bench.run(name)
        loads.append(os.getloadavg()[0])
        if trial.misses_target or (arguments.only and not arguments.judge_again):
            sys.stderr.write(f"{'MISSED ' * trial.misses_target}{trial}\n")
        if not (trial.is_wrong or trial.misses_target or arguments.keep_all or arguments.only):
            shutil.rmtree(bench.folder / name)
        return trial

    with ThreadPoolExecutor(arguments.jobs) as pool:
        if arguments.only:
            trials = list(pool.map(carry_out, dict.fromkeys(arguments.only)))
        else:
            trials = draw_until_enough(pool, carry_out, arguments.runs)
    missed = [trial.name for trial in trials if trial.misses_target]
    if arguments.judge_again or not arguments.only:
        print(report(trials), end="\n\n")
    print(f"Missed a target: {', '.join(missed) or 'none'}.")
    print(
        f"Seed {arguments.seed}, {len(trials)} runs, {arguments.jobs} at once on {os.cpu_count()} CPUs; "
        f"load average {statistics.median(loads):.1f} at the median and {max(loads):.1f} at most.\n"
        f"Kept runs are in {bench.folder}."
    )
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
