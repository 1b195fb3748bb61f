"""What a run really was, by its plan and the benchmark's own log. Nothing here looks at gputare's output."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from disturbed import EVENT_ID
from healthy import WANDER_ID
from models import DRIVERS_WITH_HOST_PIDS
from plan import Disturbance, Plan

# No disturbance of this length may be judged clean.
TARGET_SECONDS = 1
# The least that a disturbance takes off the clock.
LEAST_DIP = 0.1
# A smaller change of speed lies within the tolerance of a lock.
LEAST_COST = 0.05
# AMD's unlocked clock is let wander this far, and the healthy runs come close to it.
AMD_RANGE = 0.25

NEVER_HAPPENED = "it did not come while the benchmark was at work"
NO_EFFECT = f"it slowed the benchmark by {LEAST_COST:.0%} or less"

SHALLOW_DIP = "AMD's unlocked clock dips by a quarter or less, with no reason given"
GOVERNED_DIP = "AMD's clock dips under a light load or in bursts, with no reason given"
AMONG_THE_DEAD = "an old NVIDIA driver in a container, and short-lived children that stay listed"


@dataclass
class Truth:
    # Why it is neither a healthy run nor a disturbed one.
    left_out: str | None = None
    # It is a hidden tenant that its memory cannot show, the one disturbance that no target holds for.
    hidden: bool = False
    # Runs of the other sort can have its telemetry. It is in the tables like any other.
    look_alike: str | None = None
    # How long the benchmark worked under the disturbance. Nothing for a healthy run, or an instant's fault.
    seconds: float | None = None

    @property
    def counts(self) -> bool:
        return not self.left_out and not self.hidden


def truth_of(plan: Plan, log: str) -> Truth:
    disturbance = plan.disturbance
    if not disturbance:
        dips = [spell for spell in spells_under(WANDER_ID, log) if spell.cost > LEAST_DIP]
        if length_of(dips) >= TARGET_SECONDS:
            return Truth(look_alike=SHALLOW_DIP)
        return Truth(look_alike=AMONG_THE_DEAD if is_among_the_dead(plan) else None)
    if disturbance.instant:
        came = any(EVENT_ID in json.loads(line)["events"] for line in log.splitlines())
        return Truth(left_out=None if came else NEVER_HAPPENED)
    spells = spells_under(EVENT_ID, log, by_lock=disturbance.cost == "lock")
    if not spells:
        return Truth(left_out=NEVER_HAPPENED)
    if disturbance.cost:
        spells = [spell for spell in spells if spell.cost > LEAST_COST]
        if not spells:
            return Truth(left_out=NO_EFFECT)
    cost = sum(spell.cost * (spell.end - spell.start) for spell in spells)
    mean_cost = cost / sum(spell.end - spell.start for spell in spells)
    seconds = max(0, length_of(spells) - disturbance.latest_start)
    return Truth(None, disturbance.hidden, look_alike_of(plan, disturbance, mean_cost), seconds)


@dataclass
class Spell:
    start: float
    end: float
    cost: float


def spells_under(event: str, log: str, by_lock: bool = False) -> list[Spell]:
    by_client = defaultdict(list)
    for line in map(json.loads, log.splitlines()):
        by_client[line["client"]].append(line)
    return [
        Spell(line["seconds"], after["seconds"], line["lock"] if by_lock else line["events"][event])
        for lines in by_client.values()
        for line, after in pairwise(lines)
        if event in line["events"] and line["working"]
    ]


def length_of(spells: list[Spell]) -> float:
    seconds, reached = 0.0, 0.0
    for spell in sorted(spells, key=lambda spell: spell.start):
        seconds += max(0, spell.end - max(spell.start, reached))
        reached = max(reached, spell.end)
    return seconds


def is_among_the_dead(plan: Plan) -> bool:
    old = plan.node.get("driver") in DRIVERS_WITH_HOST_PIDS
    children_end = plan.has("short-lived children") or plan.variant.phase
    return old and children_end and plan.traits >= {"container", "slow drain"}


def look_alike_of(plan: Plan, disturbance: Disturbance, cost: float) -> str | None:
    if disturbance.is_process:
        return AMONG_THE_DEAD if is_among_the_dead(plan) else None
    if not disturbance.unexplained or not plan.model.is_amd:
        return None
    if plan.has("unlocked") and round(cost, 3) <= AMD_RANGE:
        return SHALLOW_DIP
    is_steady = plan.busy >= 0.5 if plan.has("locked") else plan.busy >= 0.9 and not plan.has("bursty")
    return None if is_steady else GOVERNED_DIP
