#!/usr/bin/env python3
"""The hits and false alarms of `host-starved`, with real processes on real CPUs. Only the GPU is simulated.

Prints Markdown, and exits 1 if a starved run is clean or a healthy one is not. Run it on a quiet host.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Arguments: a shape, how many work at once, and for how many seconds. It prints the rounds made in a second.
BENCHMARK = """
import hashlib, os, sys, threading, time
shape, width, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
block, rounds, end = bytes(200_000), [0] * width, time.monotonic() + seconds
def spin(count):  # Hashing lets go of the interpreter's lock.
    for _ in range(count): hashlib.md5(block).digest()
def thread():
    (short := threading.Thread(target=spin, args=[30])).start()
    short.join()
def process():
    if (child := os.fork()) == 0: spin(60); os._exit(0)
    os.waitpid(child, 0)
def pause(): spin(1); time.sleep(0.1)
def half(): spin(5); time.sleep(0.002)
step = {"spin": lambda: spin(1), "threads": thread, "processes": process, "sleep": pause, "half": half}[shape]
def work(worker):
    while time.monotonic() < end: step(); rounds[worker] += 1
workers = [threading.Thread(target=work, args=[worker]) for worker in range(width)]
for worker in workers: worker.start()
for worker in workers: worker.join()
print("rounds", sum(rounds) / seconds, file=sys.stderr)
"""


@dataclass(frozen=True)
class Case:
    name: str
    starved: bool
    shape: str = "spin"
    width: int = 1
    # Copies of the benchmark, each a process.
    copies: int = 1
    hogs: int = 0
    hogs_elsewhere: bool = False
    hogs_are_nice: bool = False
    # The share of one CPU that its cgroup may use.
    quota: float | None = None
    busy: int = 60
    container: bool = False


CASES = [
    Case("one thread, alone", False),
    Case("8 threads on one CPU", False, width=8),
    Case("6 processes on one CPU", False, copies=6),
    Case("threads of 10 ms, 4 at a time", False, "threads", 4),
    Case("processes of 20 ms, 4 at a time", False, "processes", 4),
    Case("6 processes on one CPU, in a PID namespace", False, copies=6, container=True),
    Case("2 hogs on another CPU", False, hogs=2, hogs_elsewhere=True),
    Case("8 threads, and 2 hogs on another CPU", False, width=8, hogs=2, hogs_elsewhere=True),
    Case("a hog at the lowest priority", False, hogs=1, hogs_are_nice=True),
    Case("2 hogs, but the GPU is fully busy", False, hogs=2, busy=100),
    Case("2 hogs, but the benchmark sleeps", False, "sleep", hogs=2),
    Case("a quota that is not reached", False, quota=1.5),
    Case("1 hog", True, hogs=1),
    Case("2 hogs", True, hogs=2),
    Case("2 hogs, in a PID namespace", True, hogs=2, container=True),
    Case("4 threads, and 2 hogs", True, width=4, hogs=2),
    Case("a thread that rests half the time, and 2 hogs", True, "half", hogs=2),
    Case("threads of 10 ms, and 2 hogs", True, "threads", hogs=2),
    Case("processes of 20 ms, and 2 hogs", True, "processes", hogs=2),
    Case("a quota of half a CPU", True, quota=0.5),
]


def on_cpu(cpu: int) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu)]


@contextmanager
def hogs(case: Case, cpu: int) -> Iterator[None]:
    nice = ["nice", "-n", "19"] * case.hogs_are_nice
    started = [
        subprocess.Popen([*on_cpu(cpu), *nice, "sh", "-c", "while :; do :; done"]) for _ in range(case.hogs)
    ]
    try:
        yield
    finally:
        for hog in started:
            hog.kill()
            hog.wait()


@contextmanager
def quota(share: float | None) -> Iterator[str]:
    """A line of shell that puts the shell under the quota. It raises OSError where none can be made."""
    if share is None:
        yield ":"
        return
    root = Path("/sys/fs/cgroup")
    first_version = (root / "cpu/cpu.cfs_quota_us").exists()
    group = (root / "cpu" if first_version else root) / f"gputare-bench-{os.getpid()}"
    group.mkdir()
    try:
        (group / ("cpu.cfs_quota_us" if first_version else "cpu.max")).write_text(str(round(share * 100_000)))
        yield f"echo $$ >{group}/cgroup.procs"
    finally:
        group.rmdir()


@dataclass
class Outcome:
    flagged: bool
    rounds: float
    lost: float


def lost_share(record: Path) -> float:
    hosts = [event for event in map(json.loads, record.read_text().splitlines()) if event["event"] == "host"]
    lost = sum(value for key, value in hosts[-1].items() if key.startswith("lost_to_"))
    return float(lost / ((hosts[-1]["time_us"] - hosts[0]["time_us"]) / 1e6))


def run(case: Case, programs: Path, seconds: float, cpus: list[int]) -> Outcome:
    copies = f'"$0" -c "$1" {case.shape} {case.width} {seconds} & ' * case.copies
    as_root = ["--map-root-user"] * (os.geteuid() != 0)
    container = ["unshare", *as_root, "--pid", "--fork", "--mount-proc", "env", "-u", "GPUTARE_PROCFS"]
    with (
        tempfile.TemporaryDirectory() as folder,
        quota(case.quota) as join,
        hogs(case, cpus[-1] if case.hogs_elsewhere else cpus[0]),
    ):
        record, summary = Path(folder, "record.jsonl"), Path(folder, "summary.json")
        script = f"{join}; {{ {copies} wait; }} | gputare-sim work --hold --busy {case.busy}%"
        command = [str(programs / "gputare-sim"), "h100", "--", *container * case.container, "gputare", "run"]
        command += ["--config", "/dev/null", "--record", str(record), "--summary", str(summary), "--"]
        command += [*on_cpu(cpus[0]), "sh", "-c", script, sys.executable, BENCHMARK]
        said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        rounds = [float(line.split()[1]) for line in said.splitlines() if line.startswith("rounds ")]
        if len(rounds) != case.copies:
            sys.exit(f"{case.name}: the benchmark did not run:\n{said}")
        rules = {finding["rule"] for finding in json.loads(summary.read_text())["findings"]}
        return Outcome("host-starved" in rules, sum(rounds), lost_share(record))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder of gputare and gputare-sim")
    parser.add_argument("--runs", type=int, default=5, help="of each case (default: 5)")
    parser.add_argument("--seconds", type=float, default=3, help="of each run (default: 3)")
    parser.add_argument("--only", default="", help="only the cases whose name has this in it")
    arguments = parser.parse_args()
    programs, cpus = arguments.programs.resolve(), sorted(os.sched_getaffinity(0), reverse=True)
    if len(cpus) < 2:
        sys.exit("It needs two CPUs.")

    print(
        "| The benchmark has one CPU | Starved | `host-starved` | Time lost, by gputare | Throughput lost |"
    )
    print("|---|---|--:|--:|--:|")
    wrong = 0
    for case in (case for case in CASES if arguments.only in case.name):
        undisturbed = Case(case.name, False, case.shape, case.width, case.copies)
        try:
            outcomes = [run(case, programs, arguments.seconds, cpus) for _ in range(arguments.runs)]
        except OSError as error:
            print(f"| {case.name} | | not run: {error.strerror} | | |")
            continue
        slowdown = ""
        if case.hogs or case.quota:
            usual = run(undisturbed, programs, arguments.seconds, cpus).rounds
            slowdown = f"{max(0.0, 1 - statistics.median(each.rounds for each in outcomes) / usual):.0%}"
        flagged = sum(each.flagged for each in outcomes)
        wrong += len(outcomes) - flagged if case.starved else flagged
        lost = statistics.median(each.lost for each in outcomes)
        cells = [
            case.name,
            "yes" if case.starved else "no",
            f"{flagged}/{len(outcomes)}",
            f"{lost:.0%}",
            slowdown,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
