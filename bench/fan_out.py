#!/usr/bin/env python3
"""Stands in for srun: runs one real node runner, and repeats its reports for each node of --nodelist=n[1-N].

src/commands/slurm_job/frames.hpp describes the frames.
"""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterable, Iterator

LONGEST_PART = 970

# The simulator's readings are smooth, and would pack too well. The range of each, in a window's steps:
NOISE = {
    "clock_mhz": (1400, 1980),
    "power_watts": (6000, 7000),
    "busy_ratio": (90, 100),
    "memory_busy_ratio": (20, 80),
    "temperature_celsius": (70, 72),
}


def messages(frames: Iterable[bytes]) -> Iterator[bytes]:
    begun = b""
    for frame in frames:
        _node, _sequence, mark, part = frame.rstrip(b"\n").split(b" ", 3)
        begun += part
        if mark == b".":
            yield begun
            begun = b""


def roughened(message: bytes, dice: random.Random) -> bytes:
    window = json.loads(message)
    if window.get("event") != "samples":
        return message
    for key, (low, high) in NOISE.items():
        values = [dice.randint(low, high) for _ in range(window["count"])]
        window[key] = " ".join(str(now - last) for last, now in zip([0, *values], values, strict=False))
    return json.dumps(window, separators=(",", ":")).encode()


def main() -> None:
    flags = dict(word.partition("=")[::2] for word in sys.argv[1:] if word.startswith("--"))
    command = [word for word in sys.argv[1:] if not word.startswith("--")]
    nodes = range(1, int(flags["--nodes"]) + 1)
    dice = random.Random(0)
    sent = 0
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"SLURMD_NODENAME": "n1"}
    ) as node_runner:
        assert node_runner.stdout is not None
        for message in messages(node_runner.stdout):
            text = roughened(message, dice)
            for start in range(0, len(text), LONGEST_PART):
                mark = b"+" if start + LONGEST_PART < len(text) else b"."
                rest = b"%d %s %s\n" % (sent, mark, text[start : start + LONGEST_PART])
                sys.stdout.buffer.write(b"".join(b"@n%d %s" % (node, rest) for node in nodes))
                sent += 1
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
