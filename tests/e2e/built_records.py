"""Records of any length and size, written without running anything."""

import json
import random
from dataclasses import dataclass, field

from harness import ROOT

UNIX_START = 1_800_000_000
BOOT_START = 5000
STEPS = {
    "clock_mhz": 1,
    "power_watts": 0.1,
    "temperature_celsius": 1,
    "busy_ratio": 0.01,
    "memory_used_bytes": 4096,
    "throttle_reason_bits": 1,
    "process_count": 1,
}
STEADY = dict(zip(STEPS, (1410, 350, 60, 1, 2**30, 0, 0), strict=True))
HOT = {"clock_mhz": 705, "throttle_reason_bits": 32, "temperature_celsius": 91}


def column(values, step):
    """One metric of a window."""
    words, level = [], 0
    for value in values:
        if isinstance(value, str):
            words.append(value)
        else:
            words.append(str(round(value / step) - level))
            level = round(value / step)
    return " ".join(words)


def columns(samples):
    return {key: column([sample[key] for sample in samples], step) for key, step in STEPS.items()}


@dataclass
class Built:
    """Ten steady samples a second, but for `changes`: {(node, gpu, tick): readings, or None for none}."""

    seconds: int = 10
    gpus: int = 2
    nodes: tuple = ("n1",)
    changes: dict = field(default_factory=dict)
    marks: dict = field(default_factory=dict)
    header: dict = field(default_factory=dict)
    vendor: str = "nvidia"
    model: str = "NVIDIA H100 80GB HBM3"
    top_clock: int = 1980
    # Samples in a window; with 1 they are single events.
    window: int = 1
    noisy: bool = False
    figures: tuple = ()

    def write(self, path):
        with path.open("w") as file:
            file.writelines(json.dumps(event) + "\n" for event in self.events())
        return path

    def uuid(self, node, gpu):
        return f"GPU-{self.nodes.index(node):04}-{gpu:02}"

    def events(self):
        def at(seconds, kind, **keys):
            return {"event": kind, "time_us": round((BOOT_START + seconds) * 1e6)} | keys

        def look(seconds):
            for node in self.nodes:
                yield at(seconds, "watch", node=node, interval_seconds=0.1, list_interval_seconds=0.5)
                for gpu in range(self.gpus):
                    where = {"node": node, "gpu": self.uuid(node, gpu)}
                    yield at(seconds, "processes", **where, processes=[])
                    yield at(seconds, "sample", **where, **STEADY, uncorrected_error_count=0)

        header, hello = map(json.loads, (ROOT / "tests/samples/record-1.jsonl").read_text().splitlines()[:2])
        yield header | at(-1, "run", unix_seconds=UNIX_START - 1, command=["./bench"]) | self.header
        for node in self.nodes:
            uuids = [self.uuid(node, gpu) for gpu in range(self.gpus)]
            gpus = [
                hello["gpus"][0]
                | {"index": index, "uuid": uuid, "vendor": self.vendor}
                | {"name": self.model, "top_clock_mhz": self.top_clock}
                for index, uuid in enumerate(uuids)
            ]
            yield hello | at(-0.5, "hello", node=node, gpus=gpus)
            yield at(-0.5, "selection", node=node, gpus=uuids, named=True)
        yield at(-0.1, "gate", skipped=False, ready=True, waited_seconds=0, blockers=[], notes=[])
        yield from look(-0.01)
        yield at(0, "command-started", pid=19, start_ticks=447780)
        marks = sorted(self.marks.items())
        for last, kind, keys in self.samples():
            while marks and marks[0][0] <= last / 10:
                seconds, phase = marks.pop(0)
                yield at(seconds, "mark", **({"phase": phase} if phase else {}))
            yield at(last / 10 + 0.05, kind, **keys)
        yield at(self.seconds, "command-ended", exit_code=0, passed_time_limit=False, cpu_seconds=0)
        yield from look(self.seconds + 0.01)
        if self.figures:
            yield at(self.seconds + 0.1, "metrics", metrics=list(self.figures))
        yield at(self.seconds + 0.1, "end")

    def samples(self):
        """(last tick, kind, keys) of each event. Unchanged windows repeat, which keeps a day quick."""
        chance = random.Random(1)

        def usual():
            noise = {
                "power_watts": chance.randint(3200, 3800) / 10,
                "temperature_celsius": chance.randint(58, 62),
            }
            return STEADY | (noise | {"busy_ratio": chance.randint(92, 100) / 100} if self.noisy else {})

        stock = [[usual() for _ in range(self.window)] for _ in range(16)]
        packed = [columns(samples) for samples in stock]
        changed = {(node, gpu, tick // self.window) for node, gpu, tick in self.changes}
        places = [
            (node, gpu, {"node": node, "gpu": self.uuid(node, gpu)})
            for node in self.nodes
            for gpu in range(self.gpus)
        ]
        for first in range(0, self.seconds * 10, self.window):
            for node, gpu, where in places:
                pick = chance.randrange(len(stock))
                samples, keys = stock[pick], packed[pick]
                if (node, gpu, first // self.window) in changed:
                    changes = [self.changes.get((node, gpu, first + at), {}) for at in range(self.window)]
                    if None in changes:
                        continue
                    samples = [sample | change for sample, change in zip(samples, changes, strict=True)]
                    keys = columns(samples)
                if self.window == 1:
                    yield first, "sample", where | samples[0]
                else:
                    gaps = {"count": self.window, "gaps_us": f"100000 0*{self.window - 2}"}
                    yield first + self.window - 1, "samples", where | gaps | keys


def during(node, gpu, start, end, readings):
    """Changes from one second up to another."""
    return {(node, gpu, tick): readings for tick in range(round(start * 10), round(end * 10))}
