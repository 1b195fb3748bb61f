"""`gputare status` beside nvidia-smi's or rocm-smi's figures for the same GPUs."""

from __future__ import annotations

import shutil

from runner import Failure, Json, Runner, Skipped

MEBIBYTE = 2**20
# Our key, nvidia-smi's field, what its 1 is worth, and how far two moments' readings may differ.
FIGURES = [
    ("memory_total_bytes", "memory.total", MEBIBYTE, 2 * MEBIBYTE),
    ("memory_used_bytes", "memory.used", MEBIBYTE, 128 * MEBIBYTE),
    ("busy_ratio", "utilization.gpu", 0.01, 0.1),
    ("clock_mhz", "clocks.sm", 1, 100),
    ("power_watts", "power.draw", 1, 30),
    ("temperature_celsius", "temperature.gpu", 1, 3),
]
# A word of rocm-smi's key, whose exact text changes with its version. The first that is found counts.
ROCM_KEYS = [
    ("memory_total_bytes", "vram total memory", 1),
    ("memory_used_bytes", "vram total used", 1),
    ("busy_ratio", "gpu use", 0.01),
    ("clock_mhz", "sclk clock speed", 1),
    ("power_watts", "package power", 1),
    ("temperature_celsius", "sensor junction", 1),
    ("temperature_celsius", "sensor edge", 1),
]

Figures = dict[str, float]


def number(text: str) -> float | None:
    try:
        return float(text.lower().strip("() mhz"))
    except ValueError:
        return None


def ask_nvidia_smi(runner: Runner) -> dict[str, Figures]:
    """By UUID."""
    if not shutil.which("nvidia-smi"):
        raise Skipped("nvidia-smi is not on PATH")
    query = ",".join(["uuid", *(field for _, field, _, _ in FIGURES)])
    done = runner.call(["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"], 20)
    if done.code != 0 and done.err.startswith("gputare-sim:"):
        raise Skipped("the simulator's nvidia-smi gives no figures")
    if done.code != 0:
        raise Failure(f"nvidia-smi exited with {done.code}: {(done.err or done.out).strip()}")
    gpus = {}
    for line in done.out.splitlines():
        uuid, *cells = line.split(", ")
        values = {key: (number(cells[at]), unit) for at, (key, _, unit, _) in enumerate(FIGURES)}
        gpus[uuid] = {key: value * unit for key, (value, unit) in values.items() if value is not None}
    return gpus


def ask_rocm_smi(runner: Runner) -> dict[str, Figures]:
    """By PCI address."""
    tool = shutil.which("rocm-smi") or shutil.which("/opt/rocm/bin/rocm-smi")
    if not tool:
        raise Skipped("rocm-smi is not on PATH")
    flags = [
        "--showbus",
        "--showmeminfo",
        "vram",
        "--showuse",
        "--showclocks",
        "--showpower",
        "--showtemp",
        "--json",
    ]
    gpus = {}
    for card in runner.call([tool, *flags], 30).json().values():
        figures: Figures = {}
        for key, word, unit in ROCM_KEYS:
            values = [number(str(text)) for name, text in card.items() if word in name.lower()]
            if values and values[0] is not None:
                figures.setdefault(key, values[0] * unit)
        gpus[card.get("PCI Bus", "").lower()] = figures
    return gpus


def compare(runner: Runner, gpus: list[Json]) -> Json:
    theirs: dict[str, Figures] = {}
    for vendor, ask in (("nvidia", ask_nvidia_smi), ("amd", ask_rocm_smi)):
        if any(gpu["vendor"] == vendor for gpu in gpus):
            theirs |= ask(runner)
    rows = []
    for gpu in gpus:
        figures = theirs.get(gpu["uuid"]) or theirs.get(gpu["pci_bus_id"]) or {}
        for key, _, _, slack in FIGURES:
            ours, other = gpu.get(key), figures.get(key)
            agree = None if ours is None or other is None else abs(ours - other) <= slack
            rows.append({"index": gpu["index"], "key": key, "gputare": ours, "vendor": other, "agree": agree})
    compared = [row for row in rows if row["agree"] is not None]
    differing = [f"GPU {row['index']} {row['key']}" for row in compared if not row["agree"]]
    summary = f"{len(compared) - len(differing)} of {len(compared)} figures agree"
    return {
        "ok": bool(compared) and not differing,
        "summary": "; ".join([summary, *differing[:4]]),
        "figures": rows,
    }
