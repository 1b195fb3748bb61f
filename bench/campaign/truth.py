"""What a run really was, by its plan and the benchmark's own log. Nothing here looks at gputare's output."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from disturbed import EVENT_ID
from plan import Disturbance, Plan

# A smaller change of speed lies within the tolerance of a lock.
LEAST_COST = 0.05
# An unlocked clock wanders this far by itself, and the healthy runs come close to it.
BOOST_RANGE = 0.25

NEVER_HAPPENED = "it did not come while the benchmark was at work"
NO_EFFECT = f"it slowed the benchmark by {LEAST_COST:.0%} or less"

HIDDEN_TENANT = "a hidden tenant"
SHALLOW_DIP = "an unlocked clock dips by a quarter or less, with no reason given"
GOVERNED_DIP = "a clock dips under a light load, with no reason given (with no lock, or on AMD)"
AMONG_THE_DEAD = "in a container, an intruder among short-lived children that stay listed after their exit"
MANAGED_MEMORY = "managed memory in a container"


@dataclass
class Truth:
    # Why it is neither a healthy run nor a disturbed one.
    left_out: str | None = None
    # Its telemetry is also that of a run of the other sort, so no target holds for it.
    look_alike: str | None = None
    # How long the benchmark worked under the disturbance. Nothing for a healthy run, or an instant's fault.
    seconds: float | None = None


def truth_of(plan: Plan, log: str) -> Truth:
    disturbance = plan.disturbance
    if not disturbance:
        ambiguous = plan.has("managed memory") and plan.has("container")
        return Truth(look_alike=MANAGED_MEMORY if ambiguous else None)
    if disturbance.instant:
        came = any(EVENT_ID in json.loads(line)["events"] for line in log.splitlines())
        return Truth(left_out=None if came else NEVER_HAPPENED)
    spells = spells_under(disturbance, log)
    if not spells:
        return Truth(left_out=NEVER_HAPPENED)
    if disturbance.cost:
        spells = [spell for spell in spells if spell.cost > LEAST_COST]
        if not spells:
            return Truth(left_out=NO_EFFECT)
    seconds, reached = 0.0, 0.0
    for spell in sorted(spells, key=lambda spell: spell.start):
        seconds += max(0, spell.end - max(spell.start, reached))
        reached = max(reached, spell.end)
    cost = sum(spell.cost * (spell.end - spell.start) for spell in spells)
    mean_cost = cost / sum(spell.end - spell.start for spell in spells)
    return Truth(None, look_alike_of(plan, disturbance, mean_cost), seconds)


@dataclass
class Spell:
    start: float
    end: float
    cost: float


def spells_under(disturbance: Disturbance, log: str) -> list[Spell]:
    by_client = defaultdict(list)
    for line in map(json.loads, log.splitlines()):
        by_client[line["client"]].append(line)
    return [
        Spell(
            line["seconds"],
            after["seconds"],
            line["lock"] if disturbance.cost == "lock" else line["events"][EVENT_ID],
        )
        for lines in by_client.values()
        for line, after in pairwise(lines)
        if EVENT_ID in line["events"] and line["working"]
    ]


def look_alike_of(plan: Plan, disturbance: Disturbance, cost: float) -> str | None:
    if disturbance.hidden:
        return HIDDEN_TENANT
    if disturbance.is_process and plan.traits >= {"container", "short-lived children", "slow drain"}:
        return AMONG_THE_DEAD
    if not disturbance.unexplained:
        return None
    if plan.model.is_amd:
        is_light = plan.busy < (0.5 if plan.has("locked") else 0.9)
    else:
        # Its utilization is a mean, over rests too.
        is_light = plan.has("unlocked") and plan.busy * plan.duty < 0.5
    if is_light:
        return GOVERNED_DIP
    return SHALLOW_DIP if plan.has("unlocked") and round(cost, 3) <= BOOST_RANGE else None
