"""What running processes cost, by the kernel's own counts."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, Popen

from speed import Environment

# The simulator's stand-in for the vendor's library, and the file in which it keeps its node.
VENDORS_FILES = ("libnvidia-ml", "gputare-sim")
HEADING = "| Share of a core | Resident MiB | With shared pages once |\n|---|--:|--:|--:|"


@dataclass
class Footprint:
    cores: float
    mebibytes: float
    distinct_mebibytes: float

    def row(self, what: str) -> str:
        return f"| {what} | {self.cores:.2%} | {self.mebibytes:.1f} | {self.distinct_mebibytes:.1f} |"


def with_helpers(pid: int) -> list[int]:
    """A gputare command and the processes that it has started for itself."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    helpers = ("gputare-agent\n", "gputare-monitor\n")
    return [pid, *(int(child) for child in children if Path(f"/proc/{child}/comm").read_text() in helpers)]


def cpu_seconds(pids: Sequence[int]) -> float:
    """Of all their threads, to the nanosecond. The clock's number is that of clock_getcpuclockid."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in pids)


def resident(pids: Sequence[int]) -> tuple[float, float]:
    """MiB: the sum over the processes, and the same with a file that several have mapped counted once."""
    total = private = 0
    shared: Counter[str] = Counter()
    for pid in pids:
        files: Counter[str] = Counter()
        for words in map(str.split, Path(f"/proc/{pid}/smaps").read_text().splitlines()):
            if not words[0].endswith(":"):
                name = " ".join(words[5:])
            elif any(part in name for part in VENDORS_FILES):
                continue
            elif words[0] == "Rss:":
                total += int(words[1])
                files[name] += int(words[1])
            elif words[0] == "Anonymous:":
                private += int(words[1])
                files[name] -= int(words[1])
        shared |= files
    return total / 1024, (private + shared.total()) / 1024


class Meter:
    def __init__(self, pids: Sequence[int]) -> None:
        self.pids = pids
        self.start, self.cpu_at_start = time.perf_counter(), cpu_seconds(pids)

    def read(self) -> Footprint:
        cores = (cpu_seconds(self.pids) - self.cpu_at_start) / (time.perf_counter() - self.start)
        return Footprint(cores, *resident(self.pids))


@contextmanager
def gpustat_loop(peers: Path, node: Environment, seconds: int) -> Iterator[int]:
    """The PID of a gpustat that has printed its first table."""
    command = [str(peers / "bin/python3"), str(peers / "bin/gpustat"), "--interval", str(seconds)]
    with Popen(command, env=node | {"TERM": "dumb"}, stdout=DEVNULL) as loop:
        try:
            while loop.poll() is None and "wchar: 0\n" in Path(f"/proc/{loop.pid}/io").read_text():
                time.sleep(0.1)
            time.sleep(0.5)
            yield loop.pid
            if loop.poll() is not None:
                raise SystemExit("gpustat has ended, so there is nothing to compare with")
        finally:
            loop.kill()
