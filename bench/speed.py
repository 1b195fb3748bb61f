#!/usr/bin/env python3
"""Times gputare on simulated nodes: the gate beside rocm-smi, its delay after a drain, and a bare run.

Prints a Markdown table, and exits 1 if a target is missed. docs/performance.md gives the method.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

LEAST_SPEEDUP = 10
LONGEST_DELAY = 0.25

Environment = dict[str, str]


@dataclass
class Row:
    what: str
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def __str__(self) -> str:
        figures = (min(self.seconds), self.median, max(self.seconds))
        return f"| {self.what} | " + " | ".join(f"{1000 * figure:.1f}" for figure in figures) + " |"


def call(command: Sequence[str], env: Environment) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} exited {done.returncode}:\n{done.stderr}")
    return done.stdout


def time_in_turn(commands: Sequence[Sequence[str]], env: Environment, runs: int) -> list[list[float]]:
    """The commands take turns, so that a change in the machine's load hits all alike."""
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(1 + runs):
        for command, seconds in zip(commands, times, strict=True):
            start = time.perf_counter()
            call(command, env)
            seconds.append(time.perf_counter() - start)
    return [seconds[1:] for seconds in times]  # the first round warms the caches


@contextmanager
def simulated_node(scenario: str, env: Environment) -> Iterator[Environment]:
    """The environment of a node that lives as long as the block."""
    command = ["gputare-sim", scenario, "--", "sh", "-c", "env -0; echo; exec cat"]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as simulator:
        assert simulator.stdout is not None
        variables = b""
        while not variables.endswith(b"\0\n"):
            if not (line := simulator.stdout.readline()):
                sys.exit(f"gputare-sim could not start {scenario}")
            variables += line
        yield dict(variable.split("=", 1) for variable in variables.decode().split("\0")[:-1])


def mount_idle_tree(scratch: Path, env: Environment) -> None:
    """Puts a still copy of an idle node's files over /sys, which is the only place rocm-smi looks."""
    scenario = scratch / "files.toml"
    scenario.write_text('gpus = "8xmi300x"\nsysfs = "files"\n')
    with simulated_node(str(scenario), env) as node:
        shutil.copytree(node["GPUTARE_SYSFS"], scratch / "sys", symlinks=True)
    call(["mount", "--bind", str(scratch / "sys"), "/sys"], env)
    # rocm-smi shares mutexes there with any other copy of itself.
    call(["mount", "-t", "tmpfs", "none", "/dev/shm"], env)


def gate_beside_rocm_smi(peers: Path, env: Environment, runs: int) -> tuple[Row, Row]:
    rocm_smi = [str(peers / "bin/python3"), str(peers / "bin/rocm-smi"), "--showmemuse"]
    # With no GPU, rocm-smi prints nothing and still succeeds.
    if call(rocm_smi, env).count("VRAM%") != 8:
        sys.exit("rocm-smi does not see the 8 GPUs, so there is nothing to compare with")
    ours, theirs = time_in_turn([["gputare", "wait"], rocm_smi], env, runs)
    return Row("`gputare wait`, idle 8xmi300x", ours), Row("`rocm-smi --showmemuse`, same tree", theirs)


def delay_after_drain(node: Environment, blocker: Sequence[str], pause: float) -> float:
    call(["gputare-sim", "inject", *blocker], node)
    command = ["gputare", "wait", "--timeout", "1m"]
    with subprocess.Popen(command, env=node, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as gate:
        assert gate.stdout is not None
        gate.stdout.readline()
        time.sleep(pause)
        if gate.poll() is not None:
            sys.exit(f"gputare wait did not wait for {' '.join(blocker)}")
        start = time.perf_counter()
        call(["gputare-sim", "inject", "end"], node)
        gate.communicate()
        delay = time.perf_counter() - start
    if gate.returncode != 0:
        sys.exit(f"gputare wait exited {gate.returncode} after the drain")
    return delay


def delays_after_drain(scenario: str, env: Environment, runs: int) -> list[Row]:
    blockers = {"memory returns": ["leftover", "memory=40GiB"], "a process exits": ["tenant", "memory=40GiB"]}
    # The drain comes at any point between two of the gate's looks.
    pauses = random.Random(0)
    with simulated_node(scenario, env) as node:
        return [
            Row(
                f"{what} to the gate's exit, {scenario}",
                [delay_after_drain(node, blocker, pauses.uniform(0, 0.5)) for _ in range(runs)],
            )
            for what, blocker in blockers.items()
        ]


def bare_run(scenario: str, scratch: Path, env: Environment, runs: int) -> Row:
    wrapped = ["gputare", "run", "--record", str(scratch / "record.jsonl"), "--", "true"]
    with simulated_node(scenario, env) as node:
        ours, alone = time_in_turn([wrapped, ["true"]], node, runs)
    return Row(f"added by `run -- true`, {scenario}", [a - b for a, b in zip(ours, alone, strict=True)])


def measure(bin_folder: Path, peers: Path, runs: int, scratch: Path) -> bool:
    env = {"PATH": f"{bin_folder}:{os.environ['PATH']}", "GPUTARE_STATE_DIR": str(scratch / "state")}
    scenarios = ("8xh100", "8xmi300x")
    delays = [row for scenario in scenarios for row in delays_after_drain(scenario, env, runs)]
    overheads = [bare_run(scenario, scratch, env, runs) for scenario in scenarios]
    mount_idle_tree(scratch, env)
    ours, theirs = gate_beside_rocm_smi(peers, env, runs)

    print(f"| Milliseconds, of {runs} runs | Best | Median | Worst |\n|---|--:|--:|--:|")
    print(*(ours, theirs, *delays, *overheads), sep="\n")
    speedup = theirs.median / ours.median
    longest = max(max(row.seconds) for row in delays)
    print(f"\n`wait` is {speedup:.1f} times as fast as `rocm-smi` (target: {LEAST_SPEEDUP}).")
    print(f"The gate's longest delay is {longest:.3f} s (target: {LONGEST_DELAY} s).")
    return speedup >= LEAST_SPEEDUP and longest <= LONGEST_DELAY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim, of a release build")
    parser.add_argument("--runs", type=int, default=30, help="of each measurement (default: 30)")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    peers = Path(os.environ.get("GPUTARE_PEERS", ""))
    if not (peers / "bin/rocm-smi").exists():
        parser.error("set GPUTARE_PEERS to a conda prefix with rocm-smi, such as the one of scripts/test")
    if not all((arguments.bin / name).exists() for name in ("gputare", "gputare-sim")):
        parser.error(f"{arguments.bin} lacks gputare or gputare-sim: build them first")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")

    if not arguments.in_namespace:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", "--mount", *as_root, sys.executable, *sys.argv, "--in-namespace"])
    with tempfile.TemporaryDirectory() as scratch:
        met = measure(arguments.bin.resolve(), peers.resolve(), arguments.runs, Path(scratch))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
