"""One run of the campaign: its scenario, gputare's flags and the benchmark."""

import json
from dataclasses import dataclass, field

from models import DRIVERS_WITHOUT_SIZES, Model

Value = str | int | float | bool | list[str]


@dataclass
class Disturbance:
    kind: str
    # It has no length.
    instant: bool = False
    # What in the benchmark's log shows its cost: "event", or "lock". Without one, it counts by being there.
    cost: str | None = None
    # It lowers the clock, and the driver does not say why.
    unexplained: bool = False
    # It is a process that the driver does not list, and its memory cannot show it either.
    hidden: bool = False
    is_process: bool = False
    # A fault in a driver call does nothing until that call is next made, which may be this much later.
    latest_start: float = 0


@dataclass(frozen=True)
class Variant:
    """What all runs of a campaign share."""

    # A benchmark lasts this many times as long, and what recurs in it does so at the same rate.
    longer: int = 1
    # Only a phase is judged, which lies between two other pieces of work.
    phase: bool = False

    def suffix(self) -> str:
        return f"-{self.longer}x" * (self.longer > 1) + "-phase" * self.phase


@dataclass
class Plan:
    variant: Variant
    model: Model
    gpu_count: int
    # The index of a GPU that the benchmark works on.
    gpu: int
    # How long the benchmark is on it, if nothing disturbs it.
    seconds: float
    node: dict[str, Value] = field(default_factory=dict)
    events: list[dict[str, Value]] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    # A shell script, in which `work` is the simulator's.
    script: str = ""
    # What the tables group it by.
    traits: set[str] = field(default_factory=set)
    # The share of the top clock at which the benchmark runs, and of the time that it keeps the GPU busy.
    clock_share: float = 1
    busy: float = 1
    # The share of the time that its bursts take.
    duty: float = 1
    # The work before the judged phase.
    warm_up_seconds: float = 0
    disturbance: Disturbance | None = None

    def has(self, *traits: str) -> bool:
        return not self.traits.isdisjoint(traits)

    def takes_a_lock_in_mhz(self) -> bool:
        return self.model.family != "radeon" or (bool(self.node["overdrive"]) and self.model.name != "rx9070")

    def lacks_sizes(self) -> bool:
        """In a container, the driver does not say how much memory each process holds."""
        quirks = self.node.get("quirks")
        has_quirk = isinstance(quirks, list) and "no-process-memory" in quirks
        return has_quirk or self.node.get("driver") in DRIVERS_WITHOUT_SIZES or self.model.name == "gb10"

    def add(self, kind: str, length: float | None = None, **keys: Value) -> None:
        """An event on the benchmark's GPU, unless the keys name another."""
        event: dict[str, Value] = {"kind": kind, "gpu": self.gpu}
        if length:
            event["for"] = time(length)
        self.events.append(event | keys)

    def scenario(self) -> str:
        def table(keys: dict[str, Value]) -> str:
            return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

        head = table({"gpus": f"{self.gpu_count}x{self.model.name}"} | self.node)
        return head + "".join("\n[[event]]\n" + table(event) for event in self.events)


def time(seconds: float) -> str:
    return f"{round(1000 * seconds)}ms"


def percent(share: float) -> str:
    return f"{round(100 * share)}%"
