"""Draws a healthy run: a node, its settings, a benchmark, and things that happen to it but do no harm."""

from random import Random

import models
from plan import Plan, Value, Variant, percent, time

# The id by which the benchmark's log names the wandering of an unlocked clock.
WANDER_ID = "wander"


def draw_healthy(dice: Random, variant: Variant) -> Plan:
    model = dice.choice(dice.choice([models.NVIDIA, models.AMD]))
    count = dice.choices([1, 2, 4], [12, 7, 1])[0]
    seconds = dice.uniform(2.6, 4.2) * variant.longer
    plan = Plan(variant, model, count, gpu=1 if model.is_amd and count > 1 else 0, seconds=seconds)
    plan.traits |= {"AMD" if model.is_amd else "NVIDIA", dice.choice(["bare metal"] * 2 + ["container"])}
    if dice.random() < 0.25:
        plan.traits.add("at the power limit")
        plan.clock_share = models.HEAVY_SHARE
    (draw_amd_driver if model.is_amd else draw_nvidia_driver)(plan, dice)
    draw_desktop(plan, dice)
    draw_drain(plan, dice)
    draw_settings(plan, dice)
    draw_benchmark(plan, dice)
    draw_moving_clock(plan, dice)
    draw_harmless_events(plan, dice)
    draw_company(plan, dice)
    return plan


def draw_nvidia_driver(plan: Plan, dice: Random) -> None:
    driver = dice.choice(models.DRIVERS_WITH_HOST_PIDS + 2 * models.DRIVERS_WITH_LOCAL_PIDS)
    quirks = [quirk for quirk in models.QUIRKS if dice.random() < 0.08]
    window = dice.choice([0.167, 0.2, 0.5, 1])
    plan.node |= {"driver": driver, "quirks": quirks, "utilization_window": time(window)}
    if plan.has("container") and driver in models.DRIVERS_WITH_LOCAL_PIDS:
        plan.traits.add("others hidden")
    if quirks or driver != "580.105.08":
        plan.traits.add("driver quirks")
    if dice.random() < 0.15:
        plan.node["persistence"] = False
    if dice.random() < 0.05:
        plan.node["missing"] = ["nvmlDeviceGetFieldValues"]
    if plan.model.name in models.WITH_MIG and dice.random() < 0.08:
        plan.node["mig"] = 1
        plan.traits.add("MIG")


def draw_amd_driver(plan: Plan, dice: Random) -> None:
    plan.node["sysfs"] = "fuse"
    if plan.model.family == "radeon":
        plan.node["overdrive"] = dice.random() < 0.7
    elif plan.model.name != "mi250":
        version = dice.choice(2 * models.METRICS_WITH_COUNTERS + models.METRICS_WITHOUT_REASONS)
        plan.node["gpu_metrics"] = version
        if version in models.METRICS_WITHOUT_REASONS:
            plan.traits |= {"no throttle reasons", "driver quirks"}


def draw_desktop(plan: Plan, dice: Random) -> None:
    if plan.model.family not in ("consumer", "radeon") or dice.random() < 0.3:
        return
    plan.traits.add("desktop")
    plan.add("display")
    for name, kind in [("Xorg", "graphics"), ("gnome-shell", "graphics"), ("firefox", "both")]:
        # On AMD only compute queues put a process in KFD's list, and a browser has none.
        keys: dict[str, Value] = {"type": "graphics" if plan.model.is_amd else kind}
        if name == "firefox" and dice.random() < 0.5:
            keys["after_work"] = time(dice.uniform(0, plan.seconds))
        size, busy = f"{dice.randint(20, 110)}MiB", percent(dice.choice([0, dice.uniform(0, 0.08)]))
        plan.add("tenant", None, name=name, memory=size, busy=busy, **keys)


def draw_drain(plan: Plan, dice: Random) -> None:
    if dice.random() > 0.3:
        return
    plan.traits.add("slow drain")
    plan.node |= {"drain_rate": f"{dice.randint(2, 16)}GiB", "teardown": time(dice.uniform(0, 1))}
    if dice.random() < 0.5:
        plan.add("leftover", memory="6GiB", rate=f"{dice.randint(4, 24)}GiB")
    else:
        plan.add("tenant", dice.uniform(0.1, 0.6), name="predecessor", memory="4GiB")


def draw_settings(plan: Plan, dice: Random) -> None:
    model = plan.model
    ways = ["none"] * 4 + ["max"] + ["mhz", "mhz", "mhz", "expected"] * plan.takes_a_lock_in_mhz()
    ways += ["base"] * (model.family != "instinct") + ["power"] * (model.watts is not None)
    way = dice.choice(ways)
    plan.traits.add("unlocked" if way in ("none", "power") else "locked")
    if way in ("mhz", "expected"):
        # A lock that the load cannot hold is no healthy run.
        plan.clock_share *= dice.uniform(0.55, 0.95)
        mhz = model.clock(plan.clock_share)
        plan.traits.add("locked at a figure")
        plan.flags += ["--lock-clocks" if way == "mhz" else "--expect-clocks", str(mhz)]
        if way == "expected":
            plan.node.pop("persistence", None)
            plan.add("set", lock=mhz, gpu="all")
    elif way in ("max", "base"):
        plan.flags += ["--lock-clocks", way]
        if way == "base":
            plan.clock_share = 0.6 if model.is_amd else 0.75
    elif way == "power" and model.watts:
        watts = dice.randint(*model.watts)
        plan.traits |= {"at the power limit", "our power limit"}
        plan.flags += ["--power-limit", str(watts)]
        plan.clock_share *= (watts / model.watts[1]) ** 0.6
    elif dice.random() < 0.3 and not plan.has("MIG"):
        plan.node["privileged"] = False
    if way == "mhz" and model.name in models.MEMORY_LOCKS and dice.random() < 0.3:
        plan.flags += ["--lock-memory-clocks", str(models.MEMORY_LOCKS[model.name])]


def draw_benchmark(plan: Plan, dice: Random) -> None:
    shape = dice.choices(["steady", "light", "bursty", "short-lived children", "two ranks"], [5, 2, 3, 3, 1])[
        0
    ]
    plan.traits.add(shape)
    work = f"work --memory {dice.randint(200, 1500)}MiB"
    work += " --heavy" * plan.has("at the power limit") + " --thread" * (dice.random() < 0.2)
    if plan.gpu_count > 1 and dice.random() < 0.4:
        plan.traits.add("all GPUs")
        work += " --gpus all"
    if dice.random() < 0.04:
        plan.traits.add("managed memory")
        work += f" --managed {dice.randint(200, 1500)}MiB"
    if not plan.model.is_amd and not plan.has("MIG") and dice.random() < 0.1:
        work += f" --type {dice.choice(['both', 'mps'])}"

    def lasting(seconds: float) -> str:
        return f"{work} --seconds {time(seconds * plan.clock_share)}"

    steps = [lasting(plan.seconds)]
    if shape == "light":
        plan.busy = round(dice.uniform(0.15, 0.85), 2)
        steps[0] += f" --busy {percent(plan.busy)}"
    elif shape == "bursty":
        on, off = round(dice.uniform(0.15, 1), 3), round(dice.uniform(0.05, 0.6), 3)
        plan.duty = on / (on + off)
        steps[0] += f" --burst {time(on)},{time(off)}"
        if dice.random() < 0.6 and plan.model.is_amd:
            # AMD's lock is only a ceiling, so the clock sinks between bursts.
            plan.traits.add("a moving clock")
            steps[0] += f" --rest-clock {plan.model.least_mhz}"
    elif shape == "short-lived children":
        count = dice.randint(4, 12) * plan.variant.longer
        lives = [dice.uniform(0.1, 1) for _ in range(count)]
        steps = [lasting(plan.seconds * life / sum(lives)) for life in lives]
    elif shape == "two ranks":
        steps = [f"{steps[0]} --busy 50% & {steps[0]} --busy 50%", "wait"]
    if plan.variant.phase:
        plan.warm_up_seconds = dice.uniform(0.3, 1.5)
        # The simulator's own `work` keeps no log, so the truth is of the phase alone.
        outside = f"gputare-sim {lasting(plan.warm_up_seconds)}"
        steps = [outside, "gputare mark timed", *steps, "gputare mark --end", outside]
        plan.flags += ["--phase", "timed"]
    start_up, wind_down = ([f"sleep {dice.uniform(0, 0.8):.2f}"] * (dice.random() < 0.3) for _ in range(2))
    plan.script = "; ".join(start_up + steps + wind_down)


def draw_moving_clock(plan: Plan, dice: Random) -> None:
    if dice.random() < 0.2:
        plan.traits.add("a moving clock")
        ramp = dice.uniform(0.05, 0.3)
        for step in (1, 2, 3):
            clock = plan.model.clock(plan.clock_share * step / 4)
            plan.add("slow-clock", ramp * step / 3, after_work=0, clock=clock)
    # Real NVIDIA clocks stay within 3% with no reason given. We have no series of AMD's, and allow a fifth.
    if plan.has("unlocked") and dice.random() < 0.3:
        plan.traits.add("a moving clock")
        least = 0.8 if plan.model.is_amd else 0.97
        for _ in range(3 * plan.variant.longer):
            start, clock = time(dice.uniform(0, plan.seconds)), plan.model.clock(dice.uniform(least, 1))
            plan.add("slow-clock", dice.uniform(0.2, 2), after_work=start, clock=clock, id=WANDER_ID)


def draw_harmless_events(plan: Plan, dice: Random) -> None:
    amd = plan.model.is_amd
    memory: dict[str, Value] = {"file": "mem_info_vram_used"} if amd else {"call": "nvmlDeviceGetMemoryInfo*"}
    heat: dict[str, Value] = {"file": "temp*_input"} if amd else {"call": "nvmlDeviceGetTemperature*"}
    events: list[tuple[str, float | None, dict[str, Value]]] = [
        ("hot", None, {"celsius": dice.randint(60, 80)}),
        ("phantom-busy", None, {"busy": percent(0.1 if amd else 1)}),
        ("energy-drift", None, {"share": "60%"}),
        ("ecc-error", None, {"corrected": True}),
        ("fail", 0.08, memory),
        ("fail", None, heat),
        ("slow", None, memory | {"delay": time(dice.uniform(0.002, 0.01))}),
    ]
    if not amd:
        events += [
            ("xid", None, {"code": dice.choice([13, 31, 43, 45, 68, 109])}),
            ("power-cap", None, {"counters_only": True, "share": percent(dice.uniform(0.01, 0.4))}),
            ("counter-reset", None, {}),
            ("hw-slowdown", dice.uniform(0.02, 0.2), {"clock": plan.model.top_mhz}),
        ]
    # A GB200 at 27 °C has had seconds on its thermal counter.
    if not amd and not plan.has("at the power limit", "a moving clock") and dice.random() < 0.07:
        events = [event for event in events if event[0] != "hot" and event[2] != heat]
        plan.traits.add("harmless faults")
        plan.add("thermal", None, counters_only=True, share=percent(dice.uniform(0.01, 0.2)))
    for kind, length, keys in events:
        if dice.random() < 0.07:
            plan.traits.add("harmless faults")
            times = plan.variant.longer if length else 1
            for turn in range(times):
                start = dice.uniform(turn, turn + 1) * plan.seconds / times
                plan.add(kind, length, after_work=time(start), **keys)


def draw_company(plan: Plan, dice: Random) -> None:
    if dice.random() < 0.1:
        plan.add("tenant", name="exporter", monitor=True)
    if plan.has("bare metal") and dice.random() < 0.07:
        plan.flags += [dice.choice(["--own", "--ignore"]), "name:server"]
        plan.add("tenant", name="server", memory="2GiB", busy="0%")
    if plan.gpu_count == 1 or plan.has("all GPUs") or dice.random() < 0.4:
        return
    plan.traits.add("a neighbour on another GPU")
    plan.add("tenant", name="neighbour", gpu=1 - plan.gpu, after_work=time(dice.uniform(0, plan.seconds)))
    if dice.random() < 0.5:
        plan.flags += ["--gpus", str(plan.gpu)]
