#!/usr/bin/env python3
"""Times gputare on simulated nodes: wait and status beside their peers, the gate's delay, and a bare run.

Prints a Markdown table, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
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
MOST_ADDED = 0.05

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


def files_scenario(scratch: Path) -> str:
    """An AMD node in plain files, so that a read does not wait for the simulator's FUSE server."""
    scenario = scratch / "files.toml"
    scenario.write_text('gpus = "8xmi300x"\nsysfs = "files"\n')
    return str(scenario)


def enter_mount_namespace() -> None:
    """Starts the benchmark again, where its mounts are its own."""
    if os.environ.get("BENCH_IN_NAMESPACE") != str(os.getpid()):
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        env = os.environ | {"BENCH_IN_NAMESPACE": str(os.getpid())}
        os.execvpe("unshare", ["unshare", "--mount", *as_root, sys.executable, *sys.argv], env)


def mount_idle_tree(scratch: Path, env: Environment) -> None:
    """Puts a still copy of an idle node's files over /sys, which is the only place rocm-smi looks."""
    with simulated_node(files_scenario(scratch), env) as node:
        shutil.copytree(node["GPUTARE_SYSFS"], scratch / "sys", symlinks=True)
    call(["mount", "--bind", str(scratch / "sys"), "/sys"], env)
    # rocm-smi shares mutexes there with any other copy of itself.
    call(["mount", "-t", "tmpfs", "none", "/dev/shm"], env)


def rocm_smi(peers: Path, env: Environment, *flags: str) -> list[str]:
    command = [str(peers / "bin/python3"), str(peers / "bin/rocm-smi"), *flags]
    # With no GPU, rocm-smi prints nothing and still succeeds.
    if call(command, env).count("VRAM%") != 8:
        sys.exit("rocm-smi does not see the 8 GPUs, so there is nothing to compare with")
    return command


def beside(peer: Sequence[str], name: str, scenario: str, env: Environment, runs: int) -> list[Row]:
    """The peer's row comes last."""
    names = [f"`gputare wait`, idle {scenario}", "`gputare status`", f"`{name}`"]
    times = time_in_turn([["gputare", "wait"], ["gputare", "status"], peer], env, runs)
    return [Row(what, seconds) for what, seconds in zip(names, times, strict=True)]


def beside_gpustat(peers: Path, env: Environment, runs: int) -> list[Row]:
    gpustat = [str(peers / "bin/python3"), str(peers / "bin/gpustat")]
    with simulated_node("8xh100", env) as node:
        if call(gpustat, node).count("H100") != 8:
            sys.exit("gpustat does not see the 8 GPUs, so there is nothing to compare with")
        return beside(gpustat, "gpustat", "8xh100", node, runs)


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


def measure(env: Environment, peers: Path, runs: int, scratch: Path) -> bool:
    env = env | {"GPUTARE_STATE_DIR": str(scratch / "state")}
    scenarios = ("8xh100", "8xmi300x")
    delays = [row for scenario in scenarios for row in delays_after_drain(scenario, env, runs)]
    overheads = [bare_run(scenario, scratch, env, runs) for scenario in scenarios]
    nvidia = beside_gpustat(peers, env, runs)
    mount_idle_tree(scratch, env)
    amd = beside(rocm_smi(peers, env, "--showmemuse"), "rocm-smi --showmemuse", "8xmi300x", env, runs)

    print(f"| Milliseconds, of {runs} runs | Best | Median | Worst |\n|---|--:|--:|--:|")
    print(*nvidia, *amd, *delays, *overheads, sep="\n", end="\n\n")
    speedups = []
    for wait, status, peer in (nvidia, amd):
        speedups += [peer.median / wait.median, peer.median / status.median]
        print(
            f"`wait` is {speedups[-2]:.1f} times as fast as {peer.what}, "
            f"and `status` {speedups[-1]:.1f} times."
        )
    longest = max(max(row.seconds) for row in delays)
    print(
        f"Targets: {LEAST_SPEEDUP} times; a delay of {LONGEST_DELAY} s at worst; "
        f"{1000 * MOST_ADDED:.0f} ms added."
    )
    added = max(row.median for row in overheads)
    return min(speedups) >= LEAST_SPEEDUP and longest <= LONGEST_DELAY and added <= MOST_ADDED


def command_line(
    about: str | None, flag: str, default: int, meaning: str, needs_peers: bool = True, least: int = 1
) -> tuple[Environment, Path, int]:
    """An environment with the build first on its PATH, the peers' prefix, and `flag`'s number."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("bin", type=Path, help="the folder with gputare and gputare-sim, of a release build")
    parser.add_argument(
        flag, dest="size", metavar="N", type=int, default=default, help=f"{meaning} (default: {default})"
    )
    arguments = parser.parse_args()
    peers = Path(os.environ.get("GPUTARE_PEERS", ""))
    if needs_peers and not all((peers / "bin" / name).exists() for name in ("rocm-smi", "gpustat")):
        parser.error(
            "set GPUTARE_PEERS to a conda prefix with rocm-smi and gpustat, such as the one of scripts/test"
        )
    if not all((arguments.bin / name).exists() for name in ("gputare", "gputare-sim")):
        parser.error(f"{arguments.bin} lacks gputare or gputare-sim: build them first")
    if arguments.size < least:
        parser.error(f"{flag} must be at least {least}")
    return {"PATH": f"{arguments.bin.resolve()}:{os.environ['PATH']}"}, peers.resolve(), arguments.size


def main() -> None:
    env, peers, runs = command_line(__doc__, "--runs", 30, "of each measurement")
    enter_mount_namespace()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(env, peers, runs, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
