#!/usr/bin/env python3
"""How the time of gputare history grows with the runs and the cases, beside Python only loading the files.

Each summary is that of a simulated run with a phase and a metric for each case, with other values put in.
Prints a Markdown table, and fails if 1,000 summaries of 500 cases take 5 s of CPU time.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

SIZES = [(250, 500), (1000, 125), (1000, 500), (4000, 125)]
TARGET_SIZE, TARGET_SECONDS = (1000, 500), 5
LOAD = (
    "import json, pathlib, sys\nfor file in pathlib.Path(sys.argv[1]).iterdir(): json.loads(file.read_text())"
)


def summary_of_one_case(programs: Path, folder: Path) -> Any:
    script = "gputare mark case; gputare-sim work --seconds 0.3; echo 1.5 ms"
    run = [
        "gputare",
        "run",
        "--summary",
        "one.json",
        "--metric",
        r"case=regex:(\S+) ms$",
        "--",
        "sh",
        "-c",
        script,
    ]
    environment = os.environ | {"PATH": f"{programs.resolve()}:{os.environ['PATH']}"}
    subprocess.run(
        ["gputare-sim", "h100", "--", *run], cwd=folder, env=environment, capture_output=True, check=False
    )
    return json.loads((folder / "one.json").read_text())


def write_summaries(one: Any, folder: Path, runs: int, cases: int) -> None:
    """Every tenth case gets 5% slower at some run."""
    chance = random.Random(1)
    names = [f"BM_gemm/{case}/real_time" for case in range(cases)]
    steps = [chance.randrange(runs) if case % 10 == 0 else runs for case in range(cases)]
    phases = [one["phases"][0] | {"name": name, "verdict": "clean", "findings": []} for name in names]
    # Indenting the phases takes Python long, and they are the same in every run.
    ending = json.dumps({"phases": phases}, indent=2)[1:]
    start = {key: value for key, value in one.items() if key != "phases"}
    for run in range(runs):
        values = {
            name: chance.gauss(1, 0.01) * (1.05 if run >= step else 1)
            for name, step in zip(names, steps, strict=True)
        }
        details = [
            one["metric_details"][0] | {"name": name, "value": value} for name, value in values.items()
        ]
        own = {"run_id": f"{run:016x}", "commit": f"{run:040x}", "start_unix_seconds": 1.8e9 + 86400 * run}
        text = json.dumps(start | own | {"metrics": values, "metric_details": details}, indent=2)
        (folder / f"{run}.json").write_text(f"{text[:-2]},{ending}")


def cost_of(words: list[str | Path]) -> tuple[float, float, bytes]:
    """The CPU time in seconds, the peak memory in MiB, and the output."""
    with tempfile.TemporaryFile() as output:
        usage = os.wait4(subprocess.Popen(words, stdout=output).pid, 0)[2]
        output.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder of gputare and gputare-sim")
    programs = parser.parse_args().bin
    with tempfile.TemporaryDirectory() as scratch:
        one = summary_of_one_case(programs, Path(scratch))
    print("| Summaries | Cases | MB | gputare: CPU seconds | MiB | Changes | `json.loads`: CPU seconds |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    passed = True
    for runs, cases in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_summaries(one, Path(scratch), runs, cases)
            size = sum(file.stat().st_size for file in Path(scratch).iterdir()) / 1e6
            seconds, memory, output = cost_of([programs / "gputare", "history", "--json", scratch])
            loading = cost_of([sys.executable, "-c", LOAD, scratch])[0]
        changes = sum(len(series["changes"]) for series in json.loads(output)["series"])
        print(
            f"| {runs:,} | {cases} | {size:.0f} | {seconds:.2f} | {memory:.0f} | {changes} | {loading:.2f} |"
        )
        passed = passed and changes > 0 and ((runs, cases) != TARGET_SIZE or seconds < TARGET_SECONDS)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
