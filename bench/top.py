#!/usr/bin/env python3
"""What `gputare top` costs beside nvitop, at the same refresh, on one simulated node of 8 busy GPUs.

Prints Markdown, and exits 1 if a target is missed. docs/evidence/performance.md gives the method.
"""

import fcntl
import os
import random
import select
import shutil
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from footprint import HEADING, Meter, with_helpers
from speed import Environment, call, command_line, simulated_node

MOST_CPU_SHARE = 1 / 5
MOST_MEMORY_SHARE = 1 / 2
LONGEST_DELAY = 1
REFRESHES = ("0.5", "2")
CHANGES = 20
# nvitop needs this much room to show 8 GPUs with their processes.
ROWS, COLUMNS = 50, 130


@dataclass
class Viewer:
    pid: int
    terminal: int

    def drain(self, patience: float = 0) -> bytes:
        ready = select.select([self.terminal], [], [], patience)[0]
        return os.read(self.terminal, 1 << 16) if ready else b""

    def await_words(self, words: Sequence[str]) -> None:
        seen, deadline = b"", time.monotonic() + 60
        while not all(word.encode() in seen for word in words):
            if time.monotonic() > deadline:
                sys.exit(f"pid {self.pid} never showed {words}, so there is nothing to measure")
            seen += self.drain(1)


@contextmanager
def on_a_terminal(command: Sequence[str], node: Environment) -> Iterator[Viewer]:
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
    env = node | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"}
    with subprocess.Popen(command, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            yield Viewer(process.pid, ours)
            if process.poll() is not None:
                sys.exit(f"{command[0]} has ended, so there is nothing to compare")
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def let_run(viewers: Sequence[Viewer], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for viewer in viewers:
            viewer.drain(0.05)


def costs(node: Environment, nvitop: str, pids: Sequence[str], refresh: str, seconds: int) -> bool:
    with (
        on_a_terminal(["gputare", "top", "--interval", refresh], node) as top,
        on_a_terminal([nvitop, "--monitor", "--interval", refresh], node) as peer,
    ):
        for viewer in (top, peer):
            viewer.await_words(pids)
        let_run([top, peer], 2)
        meters = Meter(with_helpers(top.pid)), Meter([peer.pid])
        let_run([top, peer], seconds)
        ours, theirs = (meter.read() for meter in meters)
    print(
        ours.row(f"`gputare top --interval {refresh}`"),
        theirs.row(f"`nvitop --interval {refresh}`"),
        sep="\n",
    )
    # gputare's two processes map the same program, whose pages are in memory only once.
    is_small = ours.distinct_mebibytes < MOST_MEMORY_SHARE * theirs.distinct_mebibytes
    return is_small and ours.cores < MOST_CPU_SHARE * theirs.cores


def delays(node: Environment) -> Iterator[float]:
    """From before a process comes onto an idle node until its name is on the terminal."""
    pauses = random.Random(0)
    with on_a_terminal(["gputare", "top"], node) as top:
        top.await_words(["ready"])
        for change in range(CHANGES):
            let_run([top], 1 + pauses.random())
            start = time.perf_counter()
            call(["gputare-sim", "inject", "tenant", f"gpu={change % 8}", "name=newcomer"], node)
            top.await_words(["newcomer"])
            yield time.perf_counter() - start
            call(["gputare-sim", "inject", "end"], node)


def main() -> None:
    env, peers, seconds = command_line(__doc__, "--seconds", 30, "at each refresh", needs_peers=False)
    nvitop = shutil.which("nvitop", path=f"{peers / 'bin'}:{env['PATH']}")
    if nvitop is None:
        sys.exit("nvitop is neither on PATH nor under GPUTARE_PEERS")
    print(f"| Showing 8 busy GPUs for {seconds} s {HEADING}")
    with simulated_node("8xh100", env) as node:
        pids = [call(["gputare-sim", "inject", "tenant", f"gpu={gpu}"], node).strip() for gpu in range(8)]
        met = [costs(node, nvitop, pids, refresh, seconds) for refresh in REFRESHES]
    with simulated_node("8xh100", env) as node:
        longest = max(delays(node))
    print(f"\nOf {CHANGES} new processes, the slowest was on the screen after {longest:.2f} s.")
    print(f"Targets: a fifth of nvitop's CPU time, half of its memory, and {LONGEST_DELAY} s.")
    sys.exit(0 if all(met) and longest <= LONGEST_DELAY else 1)


if __name__ == "__main__":
    main()
