"""The simulator's GPUs and drivers, as far as a plan must know them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    name: str
    least_mhz: int
    # The highest clock that it reaches, which on a GeForce is below the highest that it lists.
    top_mhz: int
    # The least and the default power limit that a plan sets, if it can be set.
    watts: tuple[int, int] | None
    family: str

    @property
    def is_amd(self) -> bool:
        return self.family in ("instinct", "radeon")

    @property
    def counts_errors(self) -> bool:
        return self.family in ("instinct", "data-centre")

    def clock(self, share: float) -> int:
        return max(self.least_mhz, round(share * self.top_mhz))


NVIDIA = [
    Model("h100", 345, 1980, (200, 700), "data-centre"),
    Model("h200", 345, 1980, (200, 700), "data-centre"),
    Model("b200", 120, 1965, (400, 1000), "data-centre"),
    Model("gb200", 120, 2062, (400, 1200), "data-centre"),
    Model("a100", 210, 1410, (100, 400), "data-centre"),
    Model("t4", 300, 1590, (60, 70), "data-centre"),
    Model("rtx4080", 210, 2805, (150, 320), "consumer"),
    Model("gb10", 300, 3000, None, "consumer"),
]
AMD = [
    Model("mi300x", 500, 2100, (300, 750), "instinct"),
    Model("mi355x", 500, 2400, (500, 1400), "instinct"),
    Model("mi250", 500, 1700, None, "instinct"),
    Model("rx6900xt", 500, 2499, (100, 289), "radeon"),
    Model("rx7900xtx", 500, 2500, (272, 303), "radeon"),
    Model("rx9070", 500, 2070, (100, 220), "radeon"),
]
WITH_MIG = ("a100", "h100", "h200", "b200")
MEMORY_LOCKS = {"a100": 1215, "b200": 3996, "rtx4080": 11251}

# One from each range of versions that behaves in a way of its own.
DRIVERS_WITH_HOST_PIDS = ["450.80.02", "470.199.02", "510.47.03", "525.60.13", "535.54.03"]
DRIVERS_WITH_LOCAL_PIDS = ["550.54.15", "560.35.03", "565.57.01", "570.148.08", "575.57.08", "580.105.08"]
DRIVERS_WITHOUT_SIZES = ["550.54.15", "560.35.03"]
QUIRKS = [
    "memory-v1",
    "old-process-calls",
    "old-throttle-names",
    "wide-records",
    "host-utilization-pids",
    "no-process-memory",
    "call-costs",
    "node-wide-vboost",
]
METRICS_WITH_COUNTERS = ["1.6", "1.7", "1.8", "1.9"]
METRICS_WITHOUT_REASONS = ["1.4", "1.5", "4.0"]

# The share of the top clock at which the power limit holds `work --heavy`.
HEAVY_SHARE = 0.81
