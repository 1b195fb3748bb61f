#!/usr/bin/env python3
"""Feeds `gputare run --slurm` a job of 1,024 nodes of 8 GPUs in real time, and measures the supervisor.

Prints a Markdown table, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from speed import Environment, simulated_node

MOST_CORES = 0.1
MOST_MEBIBYTES = 256
MOST_EVENTS_A_SECOND = 2000
MOST_SECONDS_ADDED = 15  # A supervisor that kept up is less than a window behind.
GPUS_A_NODE = 8
SAMPLES_A_SECOND = 10
CONTAMINATED = 90

# Every GPU is at its power limit, and one of each node is too hot.
SCENARIO = 'gpus = "8xh100"\n[[event]]\nkind = "thermal"\ngpu = 3\n'
PLAIN_PARSER = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"


@dataclass
class Cost:
    exit_code: int
    wall_seconds: float
    cpu_seconds: float
    mebibytes: float


def cost_of(command: Sequence[str], env: Environment, output: Path) -> Cost:
    """The CPU time is that process's alone. The memory is the peak of it, or of its largest child."""
    start = time.perf_counter()
    with output.open("w") as file, subprocess.Popen(command, env=env, stdout=file, stderr=file) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        wall = time.perf_counter() - start
        user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    cpu = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return Cost(process.returncode, wall, cpu, usage.ru_maxrss / 1024)


def install_slurm_stand_ins(folder: Path, nodes: int) -> None:
    folder.mkdir()
    (folder / "srun").symlink_to(Path(__file__).resolve().with_name("fan_out.py"))
    answers = {
        "squeue": f"7|7|RUNNING|n[1-{nodes}]",
        "scontrol": f"Nodes=n[1-{nodes}] CPU_IDs=0 Mem=0 GRES=gpu:8(IDX:0-7)",
    }
    for name, answer in answers.items():
        (folder / name).write_text(f"#!/bin/sh\necho '{answer}'\n")
        (folder / name).chmod(0o755)


def check_all_was_judged(summary_file: Path, nodes: int, said: str) -> float:
    """Returns the command's duration. A supervisor that drops its input would be cheap too."""
    summary = json.loads(summary_file.read_text())
    hot = [finding for finding in summary["findings"] if finding["rule"] == "throttled"]
    in_doubt = [finding for finding in summary["findings"] if finding["effect"] == "inconclusive"]
    if summary["exit_code"] != CONTAMINATED or len(hot) != nodes or in_doubt:
        sys.exit(f"the verdict is not that of the scenario:\n{said}")
    seconds: float = summary["duration_seconds"]
    sampled = [gpu for gpu in summary["gpus"] if gpu["sample_count"] >= 0.9 * SAMPLES_A_SECOND * seconds]
    if len(sampled) != nodes * GPUS_A_NODE:
        sys.exit(f"only {len(sampled)} GPUs were judged on all their samples")
    return seconds


def measure(bin_folder: Path, nodes: int, seconds: int, scratch: Path) -> bool:
    install_slurm_stand_ins(scratch / "slurm", nodes)
    scenario, record, summary, said = (
        scratch / name for name in ("job.toml", "job.jsonl", "job.json", "said")
    )
    scenario.write_text(SCENARIO)
    gputare = str(bin_folder / "gputare")
    env = {"PATH": f"{scratch / 'slurm'}:{bin_folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"}
    work = f"sleep {seconds} | gputare-sim work --heavy --gpus all --hold"
    flags = ["--slurm", "--expect-clocks=1980", f"--record={record}", f"--summary={summary}"]
    with simulated_node(str(scenario), env) as node:
        supervisor = cost_of([gputare, "run", *flags, "--", "sh", "-c", work], node, said)
    report = cost_of([gputare, "report", "--json", str(record)], env, scratch / "again.json")
    parser = cost_of([sys.executable, "-c", PLAIN_PARSER, str(record)], env, scratch / "parsed")
    duration = check_all_was_judged(summary, nodes, said.read_text())
    if (scratch / "again.json").read_text() != summary.read_text() or parser.exit_code != 0:
        sys.exit("the record does not give the live summary again")

    print(said.read_text(), file=sys.stderr)
    print(f"| {nodes} nodes for {duration:.0f} s | CPU seconds | Share of a core | Peak MiB |")
    print("|---|--:|--:|--:|")
    for what, cost in (
        ("`gputare run --slurm` itself", supervisor),
        ("`gputare report --json` on its record", report),
        ("Python's `json`, only parsing that record", parser),
    ):
        print(
            f"| {what} | {cost.cpu_seconds:.1f} | {cost.cpu_seconds / duration:.1%} | {cost.mebibytes:.0f} |"
        )
    with record.open() as lines:
        rate = sum(1 for _ in lines) / duration
    print(f"\nTargets for `run --slurm`: {MOST_CORES:.0%} of a core and {MOST_MEBIBYTES} MiB.")
    print(f"It took {rate:.0f} events a second (target: {MOST_EVENTS_A_SECOND}), start and end included.")
    print(f"The record grew by {record.stat().st_size / duration / 1e6:.1f} MB a second.")
    added = supervisor.wall_seconds - duration
    print(f"The run lasted {added:.1f} s longer than its command (target: {MOST_SECONDS_ADDED}).")
    return (
        supervisor.cpu_seconds <= MOST_CORES * duration
        and supervisor.mebibytes <= MOST_MEBIBYTES
        and rate <= MOST_EVENTS_A_SECOND
        and added <= MOST_SECONDS_ADDED
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim, of a release build")
    parser.add_argument("--nodes", type=int, default=1024, help="of 8 GPUs each (default: 1024)")
    parser.add_argument("--seconds", type=int, default=120, help="how long the command runs (default: 120)")
    arguments = parser.parse_args()
    if not all((arguments.bin / name).exists() for name in ("gputare", "gputare-sim")):
        parser.error(f"{arguments.bin} lacks gputare or gputare-sim: build them first")
    if arguments.nodes < 1 or arguments.seconds < 1:
        parser.error("--nodes and --seconds must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        met = measure(arguments.bin.resolve(), arguments.nodes, arguments.seconds, Path(scratch))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
