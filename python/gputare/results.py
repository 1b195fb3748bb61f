"""Typed views of the program's JSON.

Each attribute is the key of the same name, which docs/reference/json.md describes, and is None where the
value is unknown. `raw` has all the keys.
"""

# The annotations are read at run time, on Python 3.9 too, so they use Optional.

import dataclasses
import typing
from dataclasses import dataclass, field
from typing import Any, Literal, Optional, TypeVar

Verdict = Literal["clean", "contaminated", "inconclusive"]
Json = dict[str, Any]

_Self = TypeVar("_Self", bound="_View")


def gravity(verdict: Verdict) -> int:
    """A key that sorts verdicts from the best to the gravest."""
    return ("clean", "inconclusive", "contaminated").index(verdict)


@dataclass(frozen=True)
class _View:
    raw: Json = field(repr=False, compare=False)

    @classmethod
    def from_json(cls: type[_Self], raw: Json) -> _Self:
        own = dataclasses.fields(cls)[1:]
        return cls(raw, *(_typed(each.type, raw.get(each.name)) for each in own))


def _typed(annotation: Any, value: Any) -> Any:
    if value is None:
        return None
    origin = typing.get_origin(annotation)
    if origin is typing.Union:
        return _typed(typing.get_args(annotation)[0], value)
    if origin is list:
        return [_typed(typing.get_args(annotation)[0], item) for item in value]
    if origin is None and issubclass(annotation, _View):
        return annotation.from_json(value)
    return value


@dataclass(frozen=True)
class Finding(_View):
    """One thing that a rule saw. Its `effect` is "contaminated", "inconclusive" or "note"."""

    rule: str
    effect: str
    gpu: Optional[str]
    message: str
    next_step: Optional[str]

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


@dataclass(frozen=True)
class PhaseSummary(_View):
    name: str
    verdict: Verdict
    findings: list[Finding]
    attempts: int
    duration_seconds: float
    energy_joules: Optional[float]
    clock_mean_mhz: Optional[float]
    power_mean_watts: Optional[float]
    temperature_peak_celsius: Optional[float]


@dataclass(frozen=True)
class GpuSummary(_View):
    index: int
    uuid: str
    name: str
    lock_mhz: Optional[float]
    clock_median_mhz: Optional[float]
    power_mean_watts: Optional[float]
    temperature_peak_celsius: Optional[float]
    memory_peak_bytes: Optional[int]
    energy_joules: Optional[float]


@dataclass(frozen=True)
class Summary(_View):
    """A judged run. `verdict` is None if its benchmark never started."""

    verdict: Optional[Verdict]
    findings: list[Finding]
    outcome: str
    exit_code: int
    duration_seconds: Optional[float]
    energy_joules: Optional[float]
    metrics: dict[str, Optional[float]]
    phases: list[PhaseSummary]
    gpus: list[GpuSummary]
    record: Optional[str]
    simulated: bool


@dataclass(frozen=True)
class Judgement(_View):
    """What a live run says of a stretch of its time."""

    verdict: Verdict
    findings: list[Finding]
    exit_code: int

    @property
    def is_answer(self) -> bool:
        """It is False where the run could not be asked, so that a repeat would be of no use."""
        return "unanswered" not in self.raw


@dataclass(frozen=True)
class Ready(_View):
    """The end of a wait. `gpus` has the UUIDs of the GPUs that were found ready."""

    waited_seconds: float
    gpus: list[str]


@dataclass(frozen=True)
class GpuStatus(_View):
    index: int
    uuid: str
    vendor: str
    name: str
    pci_bus_id: Optional[str]
    memory_total_bytes: Optional[int]
    memory_used_bytes: Optional[int]
    busy_ratio: Optional[float]
    clock_mhz: Optional[float]
    top_clock_mhz: Optional[float]
    power_watts: Optional[float]
    temperature_celsius: Optional[float]
    queue_length: Optional[int]
    error: Optional[str]


@dataclass(frozen=True)
class Status(_View):
    gpus: list[GpuStatus]
    simulated: bool


@dataclass(frozen=True)
class Process(_View):
    pid: Optional[int]
    name: Optional[str]
    user: Optional[str]
    command: Optional[str]
    memory_bytes: Optional[int]
    age_seconds: Optional[float]
    slurm: Optional[Json]
    container: Optional[Json]


@dataclass(frozen=True)
class GpuUsers(_View):
    """`processes` is None if the GPU's list cannot be read."""

    index: int
    uuid: str
    processes: Optional[list[Process]]
    unaccounted_memory_bytes: Optional[int]
    error: Optional[str]


@dataclass(frozen=True)
class Who(_View):
    gpus: list[GpuUsers]
    simulated: bool
