"""Draws a disturbed run: a healthy one, and one disturbance of random kind, time and length."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import models
from healthy import draw_healthy
from plan import Disturbance, Plan, Value, Variant, percent, time

# The id by which the benchmark's log names the disturbance.
TIME_BETWEEN_LISTS = 0.5
EVENT_ID = "disturbance"
# Longer than any run.
FOR_GOOD = 600
HIDDEN_TENANT = "a process that the driver does not list"


@dataclass
class Stage:
    plan: Plan
    dice: Random
    kind: str
    start: float
    length: float

    def lasting(self, event: str, **keys: Value) -> Disturbance:
        self.plan.add(event, self.length, after_work=time(self.start), id=EVENT_ID, **keys)
        self.plan.disturbance = Disturbance(self.kind)
        return self.plan.disturbance

    def once(self, event: str, then: dict[str, Value] | None = None, **keys: Value) -> Disturbance:
        """An event that does not last, or a pair of them. One that does nothing shows the time in the log."""
        self.plan.add(event, None, after_work=time(self.start), **keys)
        if then:
            self.plan.add(event, None, after_work=time(self.start + self.length), **then)
        else:
            self.length = FOR_GOOD
        disturbance = self.lasting("energy-drift", share="100%")
        disturbance.instant = not then
        return disturbance

    def lower_clock(self) -> int:
        return self.plan.model.clock(self.plan.clock_share * self.dice.uniform(0.25, 0.9))

    def slowdown(self, event: str, **keys: Value) -> None:
        disturbance = self.lasting(event, clock=self.lower_clock(), **keys)
        disturbance.cost = "event"
        disturbance.unexplained = event == "slow-clock" or self.plan.has("no throttle reasons")

    def tenant(self, busy: float, **keys: Value) -> None:
        size = self.dice.randint(200, 4000)
        disturbance = self.lasting("tenant", memory=f"{size}MiB", busy=percent(busy), **keys)
        disturbance.is_process = True
        # The simulator has no DRM fdinfo.
        draws_on_amd = self.plan.model.is_amd and keys.get("type") == "graphics"
        is_unlisted = self.plan.has("others hidden") or draws_on_amd
        disturbance.hidden = is_unlisted and (
            size < 300 or self.plan.lacks_sizes() or self.plan.has("managed memory")
        )
        if is_unlisted:
            disturbance.kind = HIDDEN_TENANT

    def lost_reading(self, event: str) -> None:
        if self.plan.model.is_amd:
            self.lasting(
                event, file=self.dice.choice(["mem_info_vram_used", "gpu_busy_percent", "freq1_input"])
            )
        else:
            calls = ["nvmlDeviceGetClockInfo", "nvmlDeviceGetComputeRunningProcesses*"]
            call = self.dice.choice(calls)
            disturbance = self.lasting(event, call=call)
            if "Processes" in call:
                disturbance.latest_start = TIME_BETWEEN_LISTS


def compute_process(stage: Stage) -> None:
    mps = not stage.plan.model.is_amd and stage.dice.random() < 0.15
    stage.tenant(stage.dice.choice([0, 1, stage.dice.random()]), type="mps" if mps else "compute")


def game(stage: Stage) -> None:
    stage.tenant(stage.dice.uniform(0.5, 1), name="game", type=stage.dice.choice(["graphics", "both"]))


def lock_changed(stage: Stage) -> None:
    others: list[Value] = ["off", stage.lower_clock()]
    other = stage.dice.choice(others)
    stage.once("set", lock=other, then={"lock": stage.plan.model.clock(stage.plan.clock_share)})
    assert stage.plan.disturbance
    stage.plan.disturbance.unexplained = other != "off" and not stage.plan.model.is_amd


def lock_by_another(stage: Stage) -> None:
    disturbance = stage.once("set", lock=stage.lower_clock(), then={"lock": "off"})
    disturbance.cost = "lock"
    disturbance.unexplained = not stage.plan.model.is_amd


def power_limit_changed(stage: Stage) -> None:
    assert stage.plan.model.watts
    least, default = stage.plan.model.watts
    stage.once("set", power_limit=stage.dice.randrange(least, default), then={"power_limit": default})


def device_fault(stage: Stage) -> None:
    faults = (
        ["lost"] + ["xid"] * (not stage.plan.model.is_amd) + ["ecc-error"] * stage.plan.model.counts_errors
    )
    fault = stage.dice.choice(faults)
    # The log would not tell that it came before the phase.
    stage.start += 2 * stage.plan.warm_up_seconds
    if fault == "lost":
        stage.length = FOR_GOOD
        stage.lasting("lost").instant = True
    elif fault == "xid":
        stage.once(fault, code=stage.dice.choice([48, 63, 64, 74, 79, 94, 95, 119]))
    else:
        stage.once(fault)


def slowdown_between_samples(stage: Stage) -> None:
    # On a cool GPU that counter grows by itself, which is among the healthy runs.
    stage.plan.events = [event for event in stage.plan.events if event["kind"] != "hot"]
    stage.plan.add("hot", celsius=88)
    stage.lasting("thermal", counters_only=True, share=percent(stage.dice.uniform(0.05, 0.5)))


def counts_slowdowns(plan: Plan) -> bool:
    return not plan.model.is_amd or plan.node.get("gpu_metrics") in models.METRICS_WITH_COUNTERS


@dataclass
class Kind:
    name: str
    stage: Callable[[Stage], object]
    # Whether it can happen to that run.
    fits: Callable[[Plan], bool] = lambda plan: True
    weight: float = 1


KINDS = [
    Kind("another compute process", compute_process, weight=3),
    Kind("a game", game, lambda plan: plan.model.family in ("consumer", "radeon"), 1.5),
    Kind("thermal slowdown", lambda stage: stage.slowdown("thermal", hardware=stage.dice.random() < 0.3)),
    Kind("power brake", lambda stage: stage.slowdown("power-brake")),
    Kind(
        "hardware slowdown", lambda stage: stage.slowdown("hw-slowdown"), lambda plan: not plan.model.is_amd
    ),
    Kind(
        "slowdown between samples",
        slowdown_between_samples,
        counts_slowdowns,
        0.6,
    ),
    Kind(
        "power limit under a lock",
        lambda stage: stage.slowdown("power-cap"),
        lambda plan: plan.has("locked at a figure"),
    ),
    Kind(
        "clock dip under a lock",
        lambda stage: stage.slowdown("slow-clock"),
        lambda plan: plan.has("locked"),
        1.5,
    ),
    Kind(
        "clock dip with no lock",
        lambda stage: stage.slowdown("slow-clock"),
        lambda plan: plan.has("unlocked"),
        1.5,
    ),
    Kind("our lock changed", lock_changed, lambda plan: plan.has("locked at a figure")),
    Kind("another's lock", lock_by_another, lambda plan: plan.has("unlocked") and plan.takes_a_lock_in_mhz()),
    Kind(
        "power limit changed",
        power_limit_changed,
        lambda plan: bool(plan.model.watts) and not plan.has("our power limit"),
    ),
    Kind("reset", lambda stage: stage.lasting("reset"), weight=0.6),
    Kind("a reading fails", lambda stage: stage.lost_reading("fail"), weight=0.7),
    Kind("a reading hangs", lambda stage: stage.lost_reading("hang"), weight=0.7),
    Kind("Xid, ECC error or lost GPU", device_fault, weight=0.7),
]


def draw_disturbed(dice: Random, variant: Variant) -> Plan:
    kind = dice.choices(KINDS, [kind.weight for kind in KINDS])[0]
    while not kind.fits(plan := draw_healthy(dice, variant)):
        pass
    # The target begins at 1 s, so many lie just above that.
    length = dice.uniform(*dice.choices([(0.05, 0.5), (0.5, 1), (1, 1.3), (1.3, 2.5)], [2, 2, 3, 3])[0])
    kind.stage(Stage(plan, dice, kind.name, dice.uniform(0, plan.seconds - 0.8 * length), length))
    return plan
